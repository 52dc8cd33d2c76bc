//! Finds the nodes that the runtime gets wrong in a quantised model.
//!
//! A QDQ graph says what to compute, and the runtime replaces parts of it by integer kernels, some of which mean
//! something else or refuse an attribute. So quantised models are run both ways. If they differ, all nodes are kept in
//! float, and then released in ever smaller groups for as long as the two ways agree.

use std::collections::{BTreeSet, VecDeque};

use super::outputs::{Outputs, relative_error};
use super::probe::Probe;
use crate::network::Scheme;
use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::{Error, Granularity, Mode, Model, Problem, Quantiser, Result, Settings};

/// For the layers, and again for the other nodes. What is still in doubt then stays in float.
const MOST_TRIES: usize = 32;
/// Two runs of one quantised model round differently, but their squared errors are within this factor.
const NOISE: f64 = 4.0;
/// A squared error over the variance that is too small to matter.
const NEGLIGIBLE: f64 = 1e-4;

/// Where two runs are compared and brought together: at every code, and before the operators that turn the last bit of
/// their input into a jump.
fn meeting_points(model: &Model) -> BTreeSet<&str> {
    let index = Index::new(model.graph());
    let points = model.graph().node.iter().flat_map(|node| match node.operator() {
        "QuantizeLinear" => Vec::from_iter(node.sole_output()),
        "ArgMax" | "ArgMin" | "Cast" | "Ceil" | "Equal" | "Floor" | "Greater" | "GreaterOrEqual"
        | "Hardmax" | "Less" | "LessOrEqual" | "Mod" | "NonMaxSuppression" | "NonZero" | "Round"
        | "Shrink" | "Sign" | "ThresholdedRelu" | "TopK" => node.reads(),
        _ if node.subgraphs().next().is_some() => node.reads(),
        _ => Vec::new(),
    });
    points.filter(|name| index.producer(name).is_some()).collect()
}

struct Check<'a> {
    probe: Probe<'a>,
    quantiser: &'a Quantiser,
    exact: &'a Outputs,
    /// Not so where the runtime's optimisations change the float model itself.
    compares_tensors: bool,
}

impl Check<'_> {
    fn runs_as_written(&self, model: &Model) -> Result<bool> {
        let compared = self.probe.compare(model, model, &meeting_points(model))?;
        if self.compares_tensors && !compared.differing.is_empty() {
            return Ok(false);
        }
        // A model that shows its inner tensors is optimised a little differently.
        let whole = relative_error(self.exact, &self.probe.outputs_of(model)?);
        Ok(whole <= NOISE * relative_error(self.exact, &compared.outputs) + NEGLIGIBLE)
    }

    fn passes(&self, schemes: &[Scheme]) -> Result<bool> {
        let widest = Settings {
            granularity: Granularity::PerTensor,
            weight_mode: Mode::Asymmetric,
            activation_mode: Mode::Symmetric,
            ..Settings::widest()
        };
        // Between them, these use every kernel that the runtime puts in the place of a QDQ graph.
        for settings in [Settings::default(), widest] {
            let made = self.quantiser.with_schemes(&settings, schemes)?;
            match self.runs_as_written(&made.model) {
                Ok(true) => {}
                Ok(false) | Err(Error::File { .. }) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Allows int8 to as many of the `suspects` as it can. Nodes of a kind tend to fail together.
    fn release(&self, suspects: Vec<usize>, schemes: &mut Vec<Scheme>) -> Result<()> {
        let nodes = &self.quantiser.network.model.graph().node;
        let mut suspects = Vec::from_iter(suspects.into_iter().map(|at| (kind_of(&nodes[at]), at)));
        suspects.sort();
        let kinds = Vec::from_iter(suspects.chunk_by(|one, other| one.0 == other.0));
        let mut groups = VecDeque::from([kinds]);
        for _ in 0..MOST_TRIES {
            let Some(group) = groups.pop_front() else { break };
            let mut bolder = schemes.clone();
            group.iter().copied().flatten().for_each(|&(_, at)| bolder[at] = Scheme::Int8);
            if self.passes(&bolder)? {
                *schemes = bolder;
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
pub fn faulty(probe: Probe<'_>, quantiser: &Quantiser) -> Result<BTreeSet<String>> {
    let network = &quantiser.network;
    let float = &network.model;
    let exact = &probe.outputs_of(float)?;
    let mut check = Check { probe, quantiser, exact, compares_tensors: true };
    if check.passes(&network.all(Scheme::Int8))? {
        return Ok(BTreeSet::new());
    }
    check.compares_tensors = probe.compare(float, float, &meeting_points(float))?.differing.is_empty();
    let mut schemes = network.all(Scheme::Fenced);
    // With no layer in int8, nothing could show that another node is at fault.
    let layers: BTreeSet<usize> = network.layers().map(|(unit, _)| unit.node).collect();
    let (first, then) = (0..schemes.len()).partition(|at| layers.contains(at));
    check.release(first, &mut schemes)?;
    if !schemes.contains(&Scheme::Int8) {
        return Err(float.fault(Problem::NoSoundKernel));
    }
    check.release(then, &mut schemes)?;
    let fenced = float.graph().node.iter().zip(schemes).filter(|(_, scheme)| *scheme == Scheme::Fenced);
    Ok(fenced.map(|(node, _)| node.output.concat()).collect())
}
