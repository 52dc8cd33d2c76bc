//! Makes the quantised model of some settings.

mod emit;
mod grid;
mod siblings;
mod weights;

use std::collections::HashSet;

use muster_formats::spelling;

use crate::network::{Layer, Network, Normalised, Placement, Scheme, has_faulty_kernel};
use crate::{Error, Granularity, Model, Precision, Problem, Result, Settings, Statistics};

/// A float model with its statistics. It needs neither samples nor the runtime.
pub struct Quantiser {
    pub(crate) original: Model,
    pub(crate) network: Network,
    pub(crate) statistics: Statistics,
}

/// What some settings give.
pub struct Quantised {
    /// The original itself, if nothing is quantised.
    pub model: Model,
    /// How many layers with weights are quantised.
    pub int8_layers: usize,
    /// The others.
    pub float_layers: Vec<String>,
}

impl Quantiser {
    /// Refuses the statistics of another model.
    pub fn new(model: &Model, statistics: Statistics) -> Result<Self> {
        let normalised = Normalised::new(model)?;
        if model.fingerprint() != statistics.model {
            return Err(model.fault(Problem::OtherStatistics));
        }
        let network = normalised.network(&statistics.checks, &statistics.ranks)?;
        Ok(Self { original: model.clone(), network, statistics })
    }

    /// What it was given.
    pub fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    /// The nodes that stay in float under any settings, since the runtime gets them wrong in int8.
    pub fn faulty_nodes(&self) -> Vec<String> {
        let nodes = self.network.names().into_iter().zip(self.schemes(|_| true));
        nodes.filter(|(_, scheme)| *scheme == Scheme::Fenced).map(|(name, _)| name).collect()
    }

    /// The same settings give the same bytes on any machine.
    pub fn quantise(&self, settings: &Settings) -> Result<Quantised> {
        settings.check()?;
        let names = self.network.names();
        let known: HashSet<&String> = names.iter().collect();
        if let Some(name) = settings.layers.keys().find(|name| !known.contains(name)) {
            return Err(Error::UnknownLayer { name: name.clone(), nearest: self.nearest_layer(name) });
        }
        let ranked = self.statistics.ranking.iter().map(|ranked| &ranked.layer);
        let unnamed = ranked.filter(|&name| !settings.layers.contains_key(name));
        let sensitive: HashSet<_> = unnamed.take(settings.float_layers).collect();
        let is_named_float = |name: &str| settings.layers.get(name) == Some(&Precision::Float);
        let mut schemes =
            self.schemes(|layer| !is_named_float(&layer.name) && !sensitive.contains(&layer.name));
        // What is named and still int8 is no layer.
        for (scheme, name) in schemes.iter_mut().zip(&names) {
            if *scheme == Scheme::Int8 && is_named_float(name) {
                *scheme = Scheme::Fenced;
            }
        }
        self.with_schemes(settings, &schemes)
    }

    pub(crate) fn nearest_layer(&self, name: &str) -> Option<String> {
        spelling::nearest(name, self.network.layers().map(|(_, layer)| &*layer.name)).map(str::to_owned)
    }

    /// A scheme for each node: int8, but for the layers that are not chosen and the nodes that the runtime gets wrong.
    pub(crate) fn schemes(&self, is_chosen: impl Fn(&Layer) -> bool) -> Vec<Scheme> {
        let mut schemes = self.network.all(Scheme::Int8);
        for (unit, _) in self.network.layers().filter(|(_, layer)| !is_chosen(layer)) {
            schemes[unit.node] = Scheme::Float;
        }
        for (scheme, node) in schemes.iter_mut().zip(&self.network.model.graph().node) {
            if has_faulty_kernel(node) || self.statistics.checks.faulty.contains(&node.output.concat()) {
                *scheme = Scheme::Fenced;
            }
        }
        schemes
    }

    fn place(&self, schemes: &[Scheme], settings: &Settings) -> Placement<'_> {
        self.network.place(schemes, settings, |name| self.statistics.histograms.contains_key(name))
    }

    /// All that any settings could quantise.
    pub(crate) fn widest(&self) -> Placement<'_> {
        self.place(&self.schemes(|_| true), &Settings::widest())
    }

    pub(crate) fn with_schemes(&self, settings: &Settings, schemes: &[Scheme]) -> Result<Quantised> {
        let mut settings = settings.clone();
        if !self.network.allows_scales_per_channel() {
            settings.granularity = Granularity::PerTensor;
        }
        let placement = self.place(schemes, &settings);
        let float = self.network.layers().filter(|(unit, _)| !placement.units.contains_key(&unit.node));
        let float_layers = Vec::from_iter(float.map(|(_, layer)| layer.name.clone()));
        let model = match placement.units.is_empty() {
            true => self.original.clone(),
            false => emit::model(&placement, &self.statistics, &settings)?,
        };
        Ok(Quantised { model, int8_layers: self.network.layers().count() - float_layers.len(), float_layers })
    }
}
