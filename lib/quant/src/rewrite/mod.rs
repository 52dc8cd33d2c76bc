//! Makes the quantised model of some settings.

mod blocks;
mod constants;
mod emit;
mod grid;
mod siblings;
mod weights;

use std::collections::HashSet;

use muster_formats::spelling;

use crate::fusion::{self, Candidates};
use crate::network::{Layer, Network, Normalised, Placement, Scheme, has_faulty_kernel};
use crate::onnx::opset;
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
        let nodes = self.network.names().into_iter().zip(self.schemes(|_| Scheme::Int8));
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
        let ranked = self.statistics.ranked(settings.ranking).into_iter().map(|ranked| &ranked.layer);
        let unnamed = ranked.filter(|&name| !settings.layers.contains_key(name));
        let sensitive: HashSet<_> = unnamed.take(settings.float_layers).collect();
        let is_named_float = |name: &str| settings.layers.get(name) == Some(&Precision::Float);
        let mut schemes = self.schemes(|layer| {
            let spared = sensitive.contains(&layer.name).then_some(settings.spared_layers);
            let own = settings.layers.get(&layer.name).copied().or(spared);
            self.scheme_of(layer, own.filter(|&way| way != Precision::Int8).unwrap_or(settings.scheme))
        });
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

    fn scheme_of(&self, layer: &Layer, way: Precision) -> Scheme {
        let has_dynamic_kernel = !layer.is_convolution
            && !layer.is_input_transposed
            && opset::version(&self.network.model) >= opset::DYNAMIC;
        match way {
            Precision::Float => Scheme::Float,
            Precision::Weights8 => Scheme::Weights(8),
            Precision::Weights4 => Scheme::Weights(4),
            Precision::Dynamic if has_dynamic_kernel => Scheme::Dynamic,
            Precision::Int8 | Precision::Static | Precision::Dynamic => Scheme::Int8,
        }
    }

    /// A scheme for each node: its own for a layer and int8 for the others, unless the runtime gets them wrong.
    pub(crate) fn schemes(&self, of_layer: impl Fn(&Layer) -> Scheme) -> Vec<Scheme> {
        let mut schemes = self.network.all(Scheme::Int8);
        self.network.layers().for_each(|(unit, layer)| schemes[unit.node] = of_layer(layer));
        for (scheme, node) in schemes.iter_mut().zip(&self.network.model.graph().node) {
            if has_faulty_kernel(node) || self.statistics.checks.faulty.contains(&node.output.concat()) {
                *scheme = Scheme::Fenced;
            }
        }
        schemes
    }

    fn place<'a>(&self, network: &'a Network, schemes: &[Scheme], settings: &Settings) -> Placement<'a> {
        network.place(schemes, settings, |name| self.statistics.histograms.contains_key(name))
    }

    /// All that any settings could quantise statically.
    pub(crate) fn widest(&self) -> Placement<'_> {
        self.place(&self.network, &self.schemes(|_| Scheme::Int8), &Settings::widest())
    }

    pub(crate) fn with_schemes(&self, settings: &Settings, schemes: &[Scheme]) -> Result<Quantised> {
        let Statistics { smoothing, checks, .. } = &self.statistics;
        let mut settings = settings.clone();
        if !self.network.allows_scales_per_channel() {
            settings.granularity = Granularity::PerTensor;
        }
        if settings.fused && checks.fused.values().any(|&heads| heads > 0) {
            settings.products = Precision::Float;
        }
        let smoothed = settings.smoothing.then(|| self.network.smoothed(smoothing, schemes));
        let (network, schemes) =
            smoothed.as_ref().map_or((&self.network, schemes), |(network, schemes)| (network, schemes));
        let placement = self.place(network, schemes, &settings);
        let is_float = |at: usize| {
            !placement.units.contains_key(&at) && !matches!(schemes[at], Scheme::Dynamic | Scheme::Weights(_))
        };
        let float = network.layers().filter(|(unit, _)| is_float(unit.node));
        let float_layers = Vec::from_iter(float.map(|(_, layer)| layer.name.clone()));
        let int8_layers = network.layers().count() - float_layers.len();
        let has_tables = settings.embeddings == Precision::Int8 && !network.tables.is_empty();
        if int8_layers == 0 && placement.units.is_empty() && !has_tables {
            return Ok(Quantised { model: self.original.clone(), int8_layers, float_layers });
        }
        let mut model = emit::model(&placement, &self.statistics, &settings)?;
        if settings.fused {
            Candidates::of(self.network.model.graph()).fuse(&mut model, &checks.fused);
        }
        if settings.separate_norms {
            fusion::separate_norms(model.graph_mut());
        }
        Ok(Quantised { model, int8_layers, float_layers })
    }
}
