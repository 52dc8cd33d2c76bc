//! Makes the quantised model of some settings.

mod emit;
mod grid;
mod siblings;
mod weights;

use std::collections::{HashMap, HashSet};

use muster_formats::spelling;
use rayon::prelude::*;

use self::grid::Grid;
use crate::calibration::Statistics;
use crate::network::{Gathered, Kind, Layer, Network, Placement, Reach, has_faulty_kernel};
use crate::onnx::Model;
use crate::onnx::graph::Index;
use crate::settings::{Granularity, Precision, Settings};
use crate::{Error, Result};

/// A float model with its statistics.
pub struct Quantiser<'a> {
    pub(crate) original: &'a Model,
    pub(crate) network: Network,
    pub(crate) statistics: &'a Statistics,
    /// The places of the nodes that the runtime gets wrong in int8.
    pub(crate) faulty: HashSet<usize>,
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

impl<'a> Quantiser<'a> {
    /// Refuses the statistics of another model.
    pub fn new(model: &'a Model, statistics: &'a Statistics) -> Result<Self> {
        let gathered = Gathered::new(model)?;
        if model.fingerprint() != statistics.model {
            return Err(
                model.fault("the statistics are of another model; run `onnx-quant calibrate` on this one")
            );
        }
        Ok(Self::of(model, gathered.network(statistics.checks.preparation(&statistics.ranks))?, statistics))
    }

    pub(crate) fn of(original: &'a Model, network: Network, statistics: &'a Statistics) -> Self {
        let nodes = network.model.graph().node.iter().enumerate();
        let faulty = nodes.filter(|(_, node)| {
            has_faulty_kernel(node) || statistics.checks.faulty.contains(&node.output.concat())
        });
        Self { faulty: faulty.map(|(at, _)| at).collect(), original, network, statistics }
    }

    /// The nodes that stay in float under any settings, since the runtime gets them wrong in int8.
    pub fn faulty_nodes(&self) -> Vec<String> {
        let names = self.network.names().into_iter().enumerate();
        names.filter(|(at, _)| self.faulty.contains(at)).map(|(_, name)| name).collect()
    }

    /// The end of a message about a layer that does not exist.
    pub(crate) fn advice_on_layer(&self, name: &str) -> String {
        spelling::nearest(name, self.network.layers().map(|(_, layer)| &*layer.name)).map_or_else(
            || "`onnx-quant layers` lists them".to_owned(),
            |near| format!("did you mean {near:?}?"),
        )
    }

    /// The same settings give the same bytes on any machine.
    pub fn quantise(&self, settings: &Settings) -> Result<Quantised> {
        let names = self.network.names();
        let known: HashSet<&String> = names.iter().collect();
        if let Some(unknown) = settings.layers.keys().find(|name| !known.contains(name)) {
            let advice = self.advice_on_layer(unknown);
            return Err(Error::Settings(format!("the model has no layer {unknown:?}; {advice}")));
        }
        let unnamed =
            self.statistics.ranking.iter().filter(|ranked| !settings.layers.contains_key(&ranked.layer));
        let sensitive: HashSet<&str> =
            unnamed.take(settings.float_layers).map(|ranked| &*ranked.layer).collect();
        let is_named_float = |name: &str| settings.layers.get(name) == Some(&Precision::Float);
        let mut kept: HashSet<usize> = (0..names.len()).filter(|&at| is_named_float(&names[at])).collect();
        // A layer needs less to stay in float than other nodes do.
        self.network.layers().for_each(|(unit, _)| _ = kept.remove(&unit.node));
        kept.extend(&self.faulty);
        let is_chosen = |layer: &Layer| !is_named_float(&layer.name) && !sensitive.contains(&*layer.name);
        self.with_nodes(settings, is_chosen, &kept)
    }

    pub(crate) fn place(
        &self,
        is_chosen: impl Fn(&Layer) -> bool,
        kept: &HashSet<usize>,
        reach: Reach,
    ) -> Placement<'_> {
        self.network.place(is_chosen, kept, reach, |name| self.statistics.histograms.contains_key(name))
    }

    /// Quantises the chosen layers, and keeps the runtime's integer kernels away from the `kept` nodes.
    pub(crate) fn with_nodes(
        &self,
        settings: &Settings,
        is_chosen: impl Fn(&Layer) -> bool,
        kept: &HashSet<usize>,
    ) -> Result<Quantised> {
        let mut settings = settings.clone();
        if !self.network.allows_scales_per_channel() {
            settings.granularity = Granularity::PerTensor;
        }
        let [matmul_outputs, products, arithmetic] =
            [settings.matmul_outputs, settings.products, settings.between_layers]
                .map(|way| way == Precision::Int8);
        let placement = self.place(is_chosen, kept, Reach { matmul_outputs, products, arithmetic });
        let placed: HashSet<usize> = placement.units.iter().map(|unit| unit.node).collect();
        let (int8, float): (Vec<_>, Vec<_>) =
            self.network.layers().partition(|(unit, _)| placed.contains(&unit.node));
        let model = match placed.is_empty() {
            true => self.original.clone(),
            false => emit::model(self, &placement, kept, &self.grids(&placement, &settings), &settings)?,
        };
        let float_layers = float.iter().map(|(_, layer)| layer.name.clone()).collect();
        Ok(Quantised { model, int8_layers: int8.len(), float_layers })
    }

    fn grids<'p>(&self, placement: &Placement<'p>, settings: &Settings) -> HashMap<&'p str, Grid> {
        let index = Index::new(self.network.model.graph());
        let movements = || placement.units.iter().filter(|unit| unit.kind == Kind::Movement);
        // Of a tensor that only a MaxPool reads, only the values that the pool keeps matter.
        let kept: HashMap<&str, &str> = movements()
            .filter(|unit| {
                index.sole_reader(&unit.inputs[0]).is_some_and(|(_, node)| node.operator() == "MaxPool")
            })
            .map(|unit| (&*unit.inputs[0], &*unit.output))
            .collect();
        let grid_of = |&name: &&'p str| {
            (name, Grid::of(&self.statistics.histograms[*kept.get(name).unwrap_or(&name)], settings))
        };
        let mut grids: HashMap<&str, Grid> = placement.tensors.par_iter().map(grid_of).collect();
        for unit in movements() {
            grids.insert(&unit.output, grids[&*unit.inputs[0]]);
        }
        grids
    }
}
