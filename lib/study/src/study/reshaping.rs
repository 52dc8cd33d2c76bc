//! Changing the space of a study that has trials.

use muster_search::{Params, Space};

use super::History;
use crate::{Definition, Error, Result};

pub(super) fn change_space(definition: &mut Definition, space: Space) -> Result<()> {
    space.check_keeps(&definition.space)?;
    if !space.changes_since(&definition.space).is_empty() {
        definition.former_spaces.push(std::mem::replace(&mut definition.space, space));
    }
    Ok(())
}

/// Notes what the trials that lack a parameter ran with, and says so.
pub(super) fn give_former_values(
    definition: &mut Definition,
    settings: &[String],
    history: &History,
) -> Result<Vec<String>> {
    let mut changes = Vec::new();
    let former_values = definition.former_values.clone();
    for setting in settings {
        let (name, value) = definition.space.setting(setting)?;
        definition.former_values.insert(name, value);
    }
    let completed =
        Vec::from_iter(history.trials.iter().map(|trial| {
            (&trial.params, definition.space.completed(&trial.params, &definition.former_values))
        }));
    for (name, value) in
        definition.former_values.iter().filter(|(name, own)| former_values.get(*name) != Some(own))
    {
        let gains = |(before, now): &&(&Params, Params)| !before.contains_key(name) && now.contains_key(name);
        match completed.iter().filter(gains).count() {
            0 if history.trials.iter().any(|trial| trial.params.contains_key(name)) => {
                return Err(Error::NotNew(name.clone()));
            }
            count => changes.push(format!("{count} earlier trials now have {name} = {value}")),
        }
    }
    let mut given =
        (definition.baseline.take(), definition.preset.take(), std::mem::take(&mut definition.first));
    for point in given.0.iter_mut().chain(&mut given.1).chain(&mut given.2) {
        definition.complete(point);
    }
    (definition.baseline, definition.preset, definition.first) = given;
    Ok(changes)
}

/// What a changed space means for the trials so far.
pub(super) fn consequences_of(before: &Space, changed: &Definition, history: &History) -> Vec<String> {
    let now = &changed.space;
    let is_left_out = |params: &Params| before.encode(params).is_some() && now.encode(params).is_none();
    let left_out = history.trials.iter().filter(|trial| is_left_out(&trial.params)).count();
    let outside = (left_out > 0).then(|| {
            format!("{left_out} earlier trials are outside the space: they keep their results, and may still be the best")
        });
    let unknown = now.names().filter(|name| {
        !history.trials.is_empty()
            && before.find(name).is_none()
            && !changed.former_values.contains_key(*name)
    });
    outside.into_iter().chain(unknown.map(|name| format!("earlier trials have no value of {name}"))).collect()
}
