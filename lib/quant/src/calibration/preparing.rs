//! Finds how far a float model can be rewritten without a change to its results.

use std::collections::{BTreeSet, HashMap};

use super::{Checks, probe};
use crate::network::{Gathered, Network};
use crate::onnx::Model;
use crate::onnx::opset::{self, Ranks};
use crate::onnx::proto::Node;
use crate::runtime::Runtime;
use crate::samples::Samples;
use crate::{Error, Result};

/// The ranks that preparing the model depends on, where all samples give the same.
pub fn ranks(runtime: &Runtime, model: &Model, gathered: &Gathered, samples: &Samples<'_>) -> Result<Ranks> {
    let wanted = gathered.wanted_ranks();
    let mut runner = probe::exposing(runtime, model, wanted.iter().copied())?;
    let mut seen = HashMap::<String, Option<usize>>::new();
    for batch in samples.batches(runner.inputs(), 1)? {
        let batch = batch?;
        runner.run(&batch, |outputs| {
            for array in batch.arrays.iter().chain(outputs).filter(|array| wanted.contains(&*array.name)) {
                let rank = seen.entry(array.name.clone()).or_insert(Some(array.shape.len()));
                rank.take_if(|rank| *rank != array.shape.len());
            }
            Ok(())
        })?;
    }
    Ok(seen.into_iter().filter_map(|(name, rank)| Some((name, rank?))).collect())
}

fn makers(model: &Model) -> HashMap<&str, &Node> {
    let nodes = model.graph().node.iter();
    nodes.flat_map(|node| node.output.iter().map(move |name| (&**name, node))).collect()
}

/// The tensors that `prepared` makes in another way than `original`.
fn rewritten<'a>(original: &Model, prepared: &'a Model) -> BTreeSet<&'a str> {
    let before = makers(original);
    let has_changed = |(name, node): &(&str, &Node)| before.get(name).is_some_and(|old| old != node);
    makers(prepared)
        .into_iter()
        .filter(has_changed)
        .map(|(name, _)| name)
        .filter(|name| !name.is_empty())
        .collect()
}

/// The network that computes what `model` does. It tries the operator set with scales per channel, and then the one
/// without; and in each all folds, those that changed nothing, and none.
pub fn network(
    runtime: &Runtime,
    model: &Model,
    gathered: &Gathered,
    ranks: &Ranks,
    samples: &Samples<'_>,
) -> Result<(Network, Checks)> {
    let mut refusal = None;
    for operator_set in [opset::PER_CHANNEL, opset::PER_TENSOR] {
        let mut checks = Checks { operator_set, ..Checks::default() };
        for spares_all in [false, true, true] {
            let network = match gathered.network(checks.preparation(ranks)) {
                Ok(network) => network,
                Err(error) => {
                    refusal = Some(error);
                    break;
                }
            };
            let tensors = rewritten(model, &network.model);
            match probe::compare(&runtime.literal(), [model, &network.model], &tensors, samples) {
                Ok(compared) if compared.differing.is_empty() => return Ok((network, checks)),
                Ok(compared) => {
                    refusal = compared.differing.first().map(|name| changed(model, name));
                    checks.unfolded = compared.differing;
                }
                Err(Error::File { problem, .. }) => {
                    let from = opset::version(model);
                    let raised = from.max(operator_set);
                    refusal = Some(model.fault(format!(
                        "it has operator set {from}, and fails when it is prepared for int8 in {raised}: {problem}"
                    )));
                }
                Err(error) => return Err(error),
            }
            if spares_all {
                checks.unfolded = makers(model).into_keys().map(str::to_owned).collect();
            }
        }
    }
    Err(refusal.expect("each way has failed for a reason"))
}

fn changed(model: &Model, tensor: &str) -> Error {
    model.fault(format!(
        "it has operator set {}, and its tensor {tensor:?} changes when it is prepared for int8; export it with a later one",
        opset::version(model)
    ))
}
