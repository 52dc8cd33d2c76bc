//! A float model, made ready to be quantised.

mod placement;
mod simplify;
mod smoothing;
mod table;
mod unit;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub use placement::{Placement, Scheme};
pub use smoothing::{Channels, Smoothing};
pub use table::Table;
pub use unit::{Kind, Layer, Unit, has_faulty_kernel};

use crate::onnx::graph::Index;
use crate::onnx::opset::{self, Ranks};
use crate::statistics::Checks;
use crate::{Model, Problem, Result};

/// What the names of integer operators hold, in ONNX and in ONNX Runtime's own domain.
const QUANTISED_MARKS: [&str; 7] =
    ["Quantize", "quantizeLinear", "QLinear", "Integer", "QGemm", "QAttention", "NBits"];
/// The IR version that came with operator set 13.
const IR_VERSION: i64 = 7;
/// Before this IR version, every graph had to list its constants among its inputs.
const CONSTANTS_APART: i64 = 4;

/// A model whose nodes are in order, and whose weights are constants.
pub struct Normalised<'a> {
    pub original: &'a Model,
    model: Model,
}

impl<'a> Normalised<'a> {
    pub fn new(original: &'a Model) -> Result<Self> {
        let is_quantised = |operator: &String| QUANTISED_MARKS.iter().any(|mark| operator.contains(mark));
        if let Some(node) = original.graph().all_nodes().iter().find(|node| is_quantised(&node.op_type)) {
            return Err(original.fault(Problem::AlreadyQuantised(node.op_type.clone())));
        }
        let mut model = original.clone();
        if !model.graph_mut().sort() {
            return Err(model.fault(Problem::Circle));
        }
        let ir_version = model.proto.ir_version();
        simplify::drop_constant_inputs(model.graph_mut(), ir_version < CONSTANTS_APART);
        simplify::gather_constants(model.graph_mut());
        model.proto.ir_version = Some(ir_version.max(IR_VERSION));
        Ok(Self { original, model })
    }

    pub fn wanted_ranks(&self) -> BTreeSet<&str> {
        opset::wanted_ranks(&self.model).chain(simplify::wanted_ranks(self.model.graph())).collect()
    }

    /// Calibration finds the `checks` under which the model keeps its results.
    pub fn network(&self, checks: &Checks, ranks: &Ranks) -> Result<Network> {
        let mut model = self.model.clone();
        opset::raise(&mut model, checks.operator_set, ranks)?;
        simplify::fold_into_layers(model.graph_mut(), ranks, &checks.unfolded);
        let index = Index::new(model.graph());
        let mut units = Unit::all(&index);
        if !units.iter().any(|unit| unit.layer().is_some()) {
            return Err(model.fault(Problem::NoLayer));
        }
        name_layers(&mut units);
        let tables = table::find(&index, &units);
        Ok(Network { model, units, tables, mean_factors: BTreeMap::new() })
    }
}

/// Makes the layers' names distinct.
fn name_layers(units: &mut [Unit]) {
    let mut taken = HashSet::new();
    for unit in units {
        let Kind::Layer(layer) = &mut unit.kind else { continue };
        let mut endings = std::iter::once("+".to_owned()).chain(std::iter::repeat(unit.node.to_string()));
        while !taken.insert(layer.name.clone()) {
            layer.name.extend(endings.next());
        }
    }
}

pub struct Network {
    pub model: Model,
    /// In the graph's order.
    pub units: Vec<Unit>,
    pub tables: Vec<Table>,
    /// For each layer that has been smoothed, what that multiplies the means of its input's channels by.
    pub mean_factors: BTreeMap<String, Vec<f32>>,
}

impl Network {
    pub fn layers(&self) -> impl Iterator<Item = (&Unit, &Layer)> {
        self.units.iter().filter_map(|unit| Some((unit, unit.layer()?)))
    }

    /// How parameters call each node, in the graph's order.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.model.graph().node.iter().map(|node| node.label()));
        self.layers().for_each(|(unit, layer)| names[unit.node].clone_from(&layer.name));
        names
    }

    pub fn allows_scales_per_channel(&self) -> bool {
        opset::version(&self.model) >= opset::PER_CHANNEL
    }
}
