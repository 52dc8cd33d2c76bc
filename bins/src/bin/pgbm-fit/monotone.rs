//! `--monotone-constraints`, by name or as PGBM's list.

use std::collections::HashMap;

use muster_boost::Schema;
use muster_cli::exit::Failure;
use muster_formats::spelling;

/// Each feature's direction, from items such as `price=-1`, or from one bare direction for each feature.
pub fn directions(items: &[String], schema: &Schema) -> Result<Vec<i8>, Failure> {
    let refuse = |fault: String| Failure::bad_input(format!("--monotone-constraints: {fault}"));
    let direction = |text: &str| {
        let direction = text.trim().parse().ok().filter(|direction| (-1..=1).contains(direction));
        direction.ok_or_else(|| {
            refuse(format!("{text:?} is no direction; write NAME=1 for rising, or NAME=-1 for falling"))
        })
    };
    let names = || schema.features.iter().map(|feature| &*feature.name);
    let exact: HashMap<&str, usize> = names().zip(0..).collect();
    let numbered = names().enumerate().rev().filter(|_| !items.is_empty());
    let respelt: HashMap<String, usize> =
        numbered.map(|(place, name)| (spelling::folded_name(name), place)).collect();
    let mut directions = vec![0; schema.features.len()];
    for (place, item) in items.iter().enumerate() {
        let (feature, text) = match item.rsplit_once(['=', ':']) {
            Some((name, text)) => {
                let found = exact.get(name).or_else(|| respelt.get(&spelling::folded_name(name))).copied();
                (
                    found.ok_or_else(|| {
                        refuse(format!("there is no feature {name:?}; {}", spelling::advice(name, names())))
                    })?,
                    text,
                )
            }
            None if items.len() == directions.len() => (place, &**item),
            None => {
                return direction(item).and(Err(refuse(format!(
                    "there are {} directions for {} features; give one each, or write NAME=1",
                    items.len(),
                    directions.len()
                ))));
            }
        };
        directions[feature] = direction(text)?;
    }
    Ok(if directions.iter().all(|&direction| direction == 0) { Vec::new() } else { directions })
}
