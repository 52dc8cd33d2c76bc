//! A float model, made ready to be quantised.

mod placement;
mod simplify;
mod unit;

use std::collections::{BTreeSet, HashSet};

pub use placement::{Placement, Reach};
pub use unit::{Kind, Layer, Unit};

use crate::Result;
use crate::onnx::Model;
use crate::onnx::graph::Index;
use crate::onnx::opset::{self, Ranks};

/// What the names of integer operators hold, in ONNX and in ONNX Runtime's own domain.
const QUANTISED_MARKS: [&str; 7] =
    ["Quantize", "quantizeLinear", "QLinear", "Integer", "QGemm", "QAttention", "NBits"];

/// A model whose weights are constants. The rest of its preparation depends on the ranks of some tensors.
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
        simplify::gather_constants(model.graph_mut());
        Ok(Self(model))
    }

    pub fn wanted_ranks(&self) -> BTreeSet<&str> {
        opset::wanted_ranks(&self.0).chain(simplify::wanted_ranks(self.0.graph())).collect()
    }

    pub fn into_network(self, ranks: &Ranks) -> Result<Network> {
        let mut model = self.0;
        opset::raise(&mut model, ranks)?;
        simplify::fold_into_layers(model.graph_mut(), ranks);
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

/// Makes the layers' names distinct, and fit for parameters.
fn name_layers(units: &mut [Unit]) {
    let mut taken = HashSet::new();
    for unit in units {
        let Kind::Layer(layer) = &mut unit.kind else { continue };
        layer.name = layer.name.replace(|letter: char| "{}?".contains(letter) || letter.is_control(), "_");
        while !taken.insert(layer.name.clone()) {
            layer.name.push('+');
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
}
