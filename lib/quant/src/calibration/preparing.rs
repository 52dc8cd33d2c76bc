//! Finds how far a float model can be rewritten without a change to its results.

use std::collections::{BTreeSet, HashMap};

use super::probe::Probe;
use crate::network::{Network, Normalised};
use crate::onnx::opset::{self, Ranks};
use crate::onnx::proto::Node;
use crate::statistics::Checks;
use crate::{Error, Model, Problem, Result, Runtime};

/// The ranks that preparing the model depends on, where all samples give the same.
pub fn ranks(probe: Probe<'_>, normalised: &Normalised<'_>) -> Result<Ranks> {
    let wanted = normalised.wanted_ranks();
    let mut seen = HashMap::<String, Option<usize>>::new();
    probe.run(normalised.original, &wanted, |batch, outputs| {
        for array in batch.arrays.iter().chain(outputs).filter(|array| wanted.contains(&*array.name)) {
            let rank = seen.entry(array.name.clone()).or_insert(Some(array.shape.len()));
            rank.take_if(|rank| *rank != array.shape.len());
        }
        Ok(())
    })?;
    Ok(seen.into_iter().filter_map(|(name, rank)| Some((name, rank?))).collect())
}

fn makers(model: &Model) -> HashMap<&str, &Node> {
    let nodes = model.graph().node.iter();
    nodes.flat_map(|node| node.output.iter().map(move |name| (&**name, node))).collect()
}

/// The tensors that `prepared` makes in another way than `original`.
fn rewritten<'a>(original: &Model, prepared: &'a Model) -> BTreeSet<&'a str> {
    let before = makers(original);
    let changed =
        makers(prepared).into_iter().filter(|(name, node)| before.get(name).is_some_and(|old| old != node));
    changed.map(|(name, _)| name).filter(|name| !name.is_empty()).collect()
}

/// The network that computes what the original does. It tries the operator set with scales per channel, and then the one
/// without; and in each all folds, those that changed nothing, and none.
pub fn network(probe: Probe<'_>, normalised: &Normalised<'_>, ranks: &Ranks) -> Result<(Network, Checks)> {
    let model = normalised.original;
    let literal = Probe { runtime: &Runtime { optimises: false, ..probe.runtime.clone() }, ..probe };
    let from = opset::version(model);
    let mut refusal = None;
    for operator_set in [opset::PER_CHANNEL, opset::PER_TENSOR] {
        let mut checks = Checks { operator_set, ..Checks::default() };
        for spares_all in [false, true, true] {
            let network = match normalised.network(&checks, ranks) {
                Ok(network) => network,
                Err(error) => {
                    refusal = Some(error);
                    break;
                }
            };
            let tensors = rewritten(model, &network.model);
            match literal.compare(model, &network.model, &tensors) {
                Ok(compared) => {
                    let Some(tensor) = compared.differing.first().cloned() else {
                        return Ok((network, checks));
                    };
                    refusal = Some(model.fault(Problem::ChangesWhenPrepared { from, tensor }));
                    checks.unfolded = compared.differing;
                }
                Err(Error::File { problem, .. }) => {
                    let to = from.max(operator_set);
                    let problem = Box::new(problem);
                    refusal = Some(model.fault(Problem::FailsWhenPrepared { from, to, problem }));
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
