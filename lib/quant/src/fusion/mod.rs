//! Puts ONNX Runtime's own operators in the place of attention and GELU, and keeps it from fusing layer norms.

mod attention;
mod gelu;

use std::collections::{BTreeMap, HashMap};

use self::attention::Attention;
use crate::Model;
use crate::onnx::graph::{Additions, Index};
use crate::onnx::proto::{Graph, Node};

/// The outputs of the parts that calibration has seen keep their results when fused, each with its heads if it is attention.
pub type Verified = BTreeMap<String, usize>;

/// The parts of a float graph that look as if they could be fused.
pub struct Candidates<'a> {
    attentions: Vec<Attention<'a>>,
    gelus: Vec<Node>,
}

impl<'a> Candidates<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let index = Index::new(graph);
        let attentions = graph.node.iter().filter_map(|node| Attention::around(node, &index)).collect();
        Self { attentions, gelus: gelu::find(&index) }
    }

    /// The output of each, and for attention a tensor whose third axis is that of its heads.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let attentions = self.attentions.iter().map(|found| (found.output, Some(found.by_head)));
        attentions.chain(self.gelus.iter().map(|node| (&*node.output[0], None)))
    }

    /// Fuses those that are `verified` in `model`, which may have been quantised since.
    pub fn fuse(&self, model: &mut Model, verified: &Verified) {
        let graph = model.graph_mut();
        let (mut additions, mut nodes, mut masks) = (Additions::to(graph), Vec::new(), HashMap::new());
        for node in std::mem::take(&mut graph.node) {
            let output = node.sole_output().unwrap_or_default();
            let Some(&heads) = verified.get(output) else {
                nodes.push(node);
                continue;
            };
            match self.attentions.iter().find(|found| found.output == output) {
                Some(found) => nodes.extend(found.fused(heads, &mut additions, &mut masks)),
                None => nodes
                    .push(self.gelus.iter().find(|fused| fused.output[0] == output).cloned().unwrap_or(node)),
            }
        }
        additions.apply(graph, nodes);
        model.import_runtime_operators();
    }
}

/// The places of the sums of two activations that a layer norm reads, whether that is one node or starts with a mean.
pub fn residual_sums(graph: &Graph) -> Vec<usize> {
    let index = Index::new(graph);
    let is_normalised = |name: &str| {
        let has = |operator| index.readers(name).any(|reader| reader.operator() == operator);
        has("LayerNormalization") || (has("ReduceMean") && has("Sub"))
    };
    let is_residual = |node: &Node| {
        node.operator() == "Add"
            && node.input.iter().all(|input| index.constant(input).is_none())
            && node.sole_output().is_some_and(is_normalised)
    };
    (0..graph.node.len()).filter(|&at| is_residual(&graph.node[at])).collect()
}

/// The runtime makes a SkipLayerNormalization of an Add and a layer norm, but not of a Sum and one.
pub fn separate_norms(graph: &mut Graph) {
    residual_sums(graph).into_iter().for_each(|at| graph.node[at].op_type = "Sum".to_owned());
}
