//! Finds a series whose rows spell its key in two ways, and which would thus be forecast and summed twice.

use std::collections::{BTreeMap, HashMap};

use muster_collective::Collective;
use muster_formats::spelling;

use super::collect::Raw;

/// Two keys that differ only in letter case or in what cannot be seen. If any such keys have rows for the same time, the
/// table means them to differ, and there are none. All ranks call it together, each with all `series` and the times of its own.
pub fn split_series<'a>(series: &'a [Raw], collective: &dyn Collective) -> Option<[&'a [String]; 2]> {
    let mut alike = HashMap::<Vec<String>, Vec<&Raw>>::new();
    for raw in series {
        alike.entry(raw.key.iter().map(|cell| spelling::folded(cell)).collect()).or_default().push(raw);
    }
    let alike = BTreeMap::from_iter(alike.into_iter().filter(|(_, group)| group.len() > 1));
    let mut keys = Vec::from_iter(alike.values().next()?.iter().map(|raw| &raw.key[..]));
    keys.sort_unstable();

    let own = alike.values().enumerate().flat_map(|(number, group)| {
        let members = group.iter().flat_map(|raw| raw.times.iter().map(|time| (time.to_bits(), raw.hash)));
        members.map(move |(time, member)| (number, time, member))
    });
    let mut rows = collective.gather(Vec::from_iter(own)).concat();
    rows.sort_unstable();
    rows.dedup();
    let share_a_time = rows.windows(2).any(|pair| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1));
    (!share_a_time).then(|| [keys[0], keys[1]])
}
