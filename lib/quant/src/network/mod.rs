//! A float model, made ready to be quantised.

mod placement;
mod simplify;
mod unit;

use std::collections::{BTreeSet, HashSet};

pub use placement::{Placement, Reach};
pub use unit::{Kind, Layer, Unit, has_faulty_kernel};

use crate::Result;
use crate::onnx::Model;
use crate::onnx::graph::Index;
use crate::onnx::opset::{self, Ranks};

/// What the names of integer operators hold, in ONNX and in ONNX Runtime's own domain.
const QUANTISED_MARKS: [&str; 7] =
    ["Quantize", "quantizeLinear", "QLinear", "Integer", "QGemm", "QAttention", "NBits"];
/// The IR version that came with operator set 13.
const IR_VERSION: i64 = 7;
/// Before this IR version, every graph had to list its constants among its inputs.
const CONSTANTS_APART: i64 = 4;

/// How a model is prepared. Calibration finds the way that keeps its results.
#[derive(Clone, Copy)]
pub struct Preparation<'a> {
    pub ranks: &'a Ranks,
    /// What an older operator set is raised to.
    pub operator_set: i64,
    /// The tensors whose nodes are not folded into a layer.
    pub unfolded: &'a BTreeSet<String>,
}

/// A model whose weights are constants.
pub struct Gathered(pub Model);

impl Gathered {
    pub fn new(original: &Model) -> Result<Self> {
        let nodes = original.graph().all_nodes();
        if let Some(node) =
            nodes.iter().find(|node| QUANTISED_MARKS.iter().any(|mark| node.op_type.contains(mark)))
        {
            return Err(original
                .fault(format!("it is already quantised (it has {}); give the float model", node.op_type)));
        }
        let mut model = original.clone();
        if !model.graph_mut().sort() {
            return Err(model.fault("its nodes read each other in a circle; export it again"));
        }
        let ir_version = model.proto.ir_version();
        simplify::drop_constant_inputs(model.graph_mut(), ir_version < CONSTANTS_APART);
        simplify::gather_constants(model.graph_mut());
        model.proto.ir_version = Some(ir_version.max(IR_VERSION));
        Ok(Self(model))
    }

    pub fn wanted_ranks(&self) -> BTreeSet<&str> {
        opset::wanted_ranks(&self.0).chain(simplify::wanted_ranks(self.0.graph())).collect()
    }

    pub fn network(&self, preparation: Preparation<'_>) -> Result<Network> {
        let mut model = self.0.clone();
        opset::raise(&mut model, preparation.operator_set, preparation.ranks)?;
        simplify::fold_into_layers(model.graph_mut(), preparation);
        let index = Index::new(model.graph());
        let mut units: Vec<Unit> =
            (0..index.graph.node.len()).filter_map(|at| Unit::at(at, &index)).collect();
        if !units.iter().any(|unit| unit.layer().is_some()) {
            return Err(model.fault(
                "it has no Conv, MatMul or Gemm with constant float32 weights, so there is nothing to quantise",
            ));
        }
        name_layers(&mut units);
        Ok(Network { model, units })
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
