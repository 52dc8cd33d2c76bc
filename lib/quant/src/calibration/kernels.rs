//! Finds the nodes that the runtime gets wrong in a quantised model.
//!
//! A QDQ graph says what to compute, and the runtime replaces parts of it by integer kernels, some of which mean
//! something else or refuse an attribute. So quantised models are run both ways. If they differ, all nodes are kept in
//! float, and then released in ever smaller groups for as long as the two ways agree.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::probe::{self, Outputs};
use crate::onnx::Model;
use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::runtime::Runtime;
use crate::samples::Samples;
use crate::settings::{Granularity, Mode, Precision, Settings};
use crate::{Error, Quantiser, Result};

/// For the layers, and again for the other nodes. What is still in doubt then stays in float.
const MOST_TRIES: usize = 32;
/// Two runs of one quantised model round differently, but their squared errors are within this factor.
const NOISE: f64 = 4.0;
/// A squared error over the variance that is too small to matter.
const NEGLIGIBLE: f64 = 1e-4;
/// Operators that turn the last bit of their input into a jump.
const JUMPS: [&str; 19] = [
    "ArgMax",
    "ArgMin",
    "Cast",
    "Ceil",
    "Equal",
    "Floor",
    "Greater",
    "GreaterOrEqual",
    "Hardmax",
    "Less",
    "LessOrEqual",
    "Mod",
    "NonMaxSuppression",
    "NonZero",
    "Round",
    "Shrink",
    "Sign",
    "ThresholdedRelu",
    "TopK",
];

/// Where two runs are compared and brought together: at every code, and before every jump.
fn meeting_points(model: &Model) -> BTreeSet<&str> {
    let index = Index::new(model.graph());
    let points = model.graph().node.iter().flat_map(|node| match node.operator() {
        "QuantizeLinear" => Vec::from_iter(node.sole_output()),
        operator if JUMPS.contains(&operator) || node.subgraphs().next().is_some() => node.reads(),
        _ => Vec::new(),
    });
    points.filter(|name| index.producer(name).is_some()).collect()
}

/// Between them, these use every kernel that a trial can.
fn variants() -> [Settings; 2] {
    let widest = Settings {
        granularity: Granularity::PerTensor,
        weight_mode: Mode::Asymmetric,
        activation_mode: Mode::Symmetric,
        matmul_outputs: Precision::Int8,
        products: Precision::Int8,
        ..Settings::default()
    };
    [Settings::default(), widest]
}

struct Check<'a> {
    runtime: &'a Runtime,
    quantiser: &'a Quantiser<'a>,
    samples: &'a Samples<'a>,
    exact: &'a Outputs,
    /// Not so where the runtime's optimisations change the float model itself.
    compares_tensors: bool,
}

impl Check<'_> {
    fn runs_as_written(&self, model: &Model) -> Result<bool> {
        let compared = probe::compare(self.runtime, [model; 2], &meeting_points(model), self.samples)?;
        if self.compares_tensors && !compared.differing.is_empty() {
            return Ok(false);
        }
        // A model that shows its inner tensors is optimised a little differently.
        let whole = probe::outputs_of(self.runtime, model, self.samples)?;
        let [whole, shown] =
            [&whole, &compared.outputs].map(|found| probe::relative_error(self.exact, found));
        Ok(whole <= NOISE * shown + NEGLIGIBLE)
    }

    fn passes(&self, kept: &HashSet<usize>) -> Result<bool> {
        for settings in variants() {
            let made = self.quantiser.with_nodes(&settings, |_| true, kept)?;
            match self.runs_as_written(&made.model) {
                Ok(true) => {}
                Ok(false) | Err(Error::File { .. }) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Takes out of `kept` as many of the `suspects` as it can. Nodes of a kind tend to fail together.
    fn release(&self, suspects: Vec<usize>, kept: &mut HashSet<usize>) -> Result<()> {
        let nodes = &self.quantiser.network.model.graph().node;
        let mut suspects = Vec::from_iter(suspects.into_iter().map(|at| (kind_of(&nodes[at]), at)));
        suspects.sort();
        let kinds = Vec::from_iter(suspects.chunk_by(|one, other| one.0 == other.0));
        let mut groups = VecDeque::from([kinds]);
        for _ in 0..MOST_TRIES {
            let Some(group) = groups.pop_front() else { break };
            let mut fewer = kept.clone();
            group.iter().copied().flatten().for_each(|(_, at)| _ = fewer.remove(at));
            if self.passes(&fewer)? {
                *kept = fewer;
                continue;
            }
            match group[..] {
                [] | [[_]] => {}
                [kind] => groups.extend(kind.chunks(kind.len().div_ceil(2)).map(|half| vec![half])),
                _ => groups.extend(group.chunks(group.len().div_ceil(2)).map(<[_]>::to_vec)),
            }
        }
        Ok(())
    }
}

fn kind_of(node: &Node) -> String {
    let attributes = node.attribute.iter().map(|each| (&each.name, each.i, &each.ints, &each.s));
    format!("{} {:?}", node.op_type, Vec::from_iter(attributes))
}

/// The outputs of the nodes that must stay in float.
pub fn faulty(
    runtime: &Runtime,
    quantiser: &Quantiser<'_>,
    samples: &Samples<'_>,
) -> Result<BTreeSet<String>> {
    let float = &quantiser.network.model;
    let exact = &probe::outputs_of(runtime, float, samples)?;
    let mut check = Check { runtime, quantiser, samples, exact, compares_tensors: true };
    if check.passes(&HashSet::new())? {
        return Ok(BTreeSet::new());
    }
    check.compares_tensors =
        probe::compare(runtime, [float; 2], &meeting_points(float), samples)?.differing.is_empty();
    let nodes = &float.graph().node;
    let mut kept: HashSet<usize> = (0..nodes.len()).collect();
    // With no layer in int8, nothing could show that another node is at fault.
    let layers: HashSet<usize> = quantiser.network.layers().map(|(unit, _)| unit.node).collect();
    let (first, then) = (0..nodes.len()).partition(|at| layers.contains(at));
    check.release(first, &mut kept)?;
    if kept.is_superset(&layers) {
        return Err(float.fault(
            "ONNX Runtime does not run it as written with any layer in int8; try another version of the runtime",
        ));
    }
    check.release(then, &mut kept)?;
    Ok(kept.into_iter().map(|at| nodes[at].output.concat()).collect())
}
