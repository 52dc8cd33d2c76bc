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
use crate::network::{Gathered, Kind, Layer, Network, Placement, Reach};
use crate::onnx::Model;
use crate::onnx::graph::Index;
use crate::settings::{Precision, Settings};
use crate::{Error, Result};

/// A float model with its statistics.
pub struct Quantiser<'a> {
    original: &'a Model,
    pub(crate) network: Network,
    pub(crate) statistics: &'a Statistics,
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
        Ok(Self::of(model, gathered.into_network(&statistics.ranks)?, statistics))
    }

    pub(crate) fn of(original: &'a Model, network: Network, statistics: &'a Statistics) -> Self {
        Self { original, network, statistics }
    }

    /// The same settings give the same bytes on any machine.
    pub fn quantise(&self, settings: &Settings) -> Result<Quantised> {
        let names = || self.network.layers().map(|(_, layer)| layer.name.as_str());
        if let Some(stranger) = settings.layers.keys().find(|name| names().all(|known| known != *name)) {
            let advice = spelling::nearest(stranger, names()).map_or_else(
                || "`onnx-quant layers` lists them".to_owned(),
                |near| format!("did you mean {near:?}?"),
            );
            return Err(Error::Settings(format!("the model has no layer {stranger:?}; {advice}")));
        }
        let unnamed =
            self.statistics.ranking.iter().filter(|ranked| !settings.layers.contains_key(&ranked.layer));
        let sensitive: HashSet<&str> =
            unnamed.take(settings.float_layers).map(|ranked| &*ranked.layer).collect();
        self.with_layers(settings, |layer| {
            settings
                .layers
                .get(&layer.name)
                .map_or(!sensitive.contains(&*layer.name), |&way| way == Precision::Int8)
        })
    }

    pub(crate) fn place(&self, is_chosen: impl Fn(&Layer) -> bool, reach: Reach) -> Placement<'_> {
        self.network.place(is_chosen, reach, |name| self.statistics.histograms.contains_key(name))
    }

    pub(crate) fn with_layers(
        &self,
        settings: &Settings,
        is_chosen: impl Fn(&Layer) -> bool,
    ) -> Result<Quantised> {
        let [matmul_outputs, products, arithmetic] =
            [settings.matmul_outputs, settings.products, settings.between_layers]
                .map(|way| way == Precision::Int8);
        let placement = self.place(is_chosen, Reach { matmul_outputs, products, arithmetic });
        let placed: HashSet<usize> = placement.units.iter().map(|unit| unit.node).collect();
        let (int8, float): (Vec<_>, Vec<_>) =
            self.network.layers().partition(|(unit, _)| placed.contains(&unit.node));
        let model = match placed.is_empty() {
            true => self.original.clone(),
            false => emit::model(self, &placement, &self.grids(&placement, settings), settings)?,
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
