//! Finds the parts of a model that keep their results when they are fused.

use std::collections::{BTreeSet, HashMap};

use super::probe::Probe;
use crate::fusion::{Candidates, Verified};
use crate::{Error, Model, Result, Runtime};

pub fn verified(probe: Probe<'_>, float: &Model) -> Result<Verified> {
    let probe = Probe { runtime: &Runtime { optimises: false, ..probe.runtime.clone() }, ..probe };
    let candidates = Candidates::of(float.graph());
    let split = BTreeSet::from_iter(candidates.outputs().filter_map(|(_, by_head)| by_head));
    // `None` where the samples differ in that.
    let mut heads = HashMap::<String, Option<usize>>::new();
    if !split.is_empty() {
        probe.run(float, &split, |_, outputs| {
            for array in outputs {
                let own = array.shape.get(2).copied();
                heads.entry(array.name.clone()).or_insert(own).take_if(|seen| Some(*seen) != own);
            }
            Ok(())
        })?;
    }
    let counted = |(output, by_head): (&str, Option<&str>)| {
        Some((output.to_owned(), by_head.map_or(Some(0), |name| *heads.get(name)?)?))
    };
    // One that the runtime refuses stops the whole model, so each kind is tried apart.
    let kinds: (Verified, Verified) =
        candidates.outputs().filter_map(counted).partition(|&(_, heads)| heads > 0);
    let mut verified = Verified::new();
    for kind in <[_; 2]>::from(kinds).into_iter().filter(|kind| !kind.is_empty()) {
        let mut fused = float.clone();
        candidates.fuse(&mut fused, &kind);
        match probe.compare(float, &fused, &kind.keys().map(String::as_str).collect()) {
            Ok(compared) => {
                verified.extend(kind.into_iter().filter(|(name, _)| !compared.differing.contains(name)))
            }
            Err(Error::File { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(verified)
}
