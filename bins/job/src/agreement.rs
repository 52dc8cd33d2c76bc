//! Ranks that were started with different programs or settings would hang, or train a wrong model.

use clap::{ArgMatches, Command};
use muster_cli::exit::Failure;
use muster_collective::Collective;

/// A setting's name, and its values as they were written.
pub type Setting = (String, Vec<String>);

/// Every flag of a command line, with its default if it was not given.
pub fn settings_of(command: &Command, matches: &ArgMatches) -> Vec<Setting> {
    let setting = |flag: &clap::Arg| {
        let values = matches.try_get_raw(flag.get_id().as_str()).ok().flatten().into_iter().flatten();
        Some((
            flag.get_long()?.to_owned(),
            values.map(|value| value.to_string_lossy().into_owned()).collect(),
        ))
    };
    command.get_arguments().filter_map(setting).collect()
}

/// The first exchange of every job. It is plain text, which any release can read.
pub fn on_program(program: &str, collective: &dyn Collective) -> Result<(), Failure> {
    let all = collective.all_gather(format!("{program} {}", env!("CARGO_PKG_VERSION")).as_bytes());
    let Some(rank) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
    let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&all[rank]));
    Err(Failure::bad_input(format!(
        "rank {rank} runs {other}, but rank 0 runs {first}; install the same on all"
    )))
}

/// All ranks give the same names in the same order.
pub fn on_settings(own: &[Setting], collective: &dyn Collective) -> Result<(), Failure> {
    let is_same = |one: &String, other: &String| {
        // Long seeds are no floats.
        let has_fraction = one.contains(['.', 'e']) || other.contains(['.', 'e']);
        one == other || (has_fraction && one.parse::<f64>().is_ok_and(|one| other.parse() == Ok(one)))
    };
    let all = collective.gather(own.to_vec());
    for (rank, settings) in all.iter().enumerate() {
        for ((name, first), (_, other)) in all[0].iter().zip(settings) {
            if first.len() != other.len() || !first.iter().zip(other).all(|(one, other)| is_same(one, other))
            {
                let [first, other] = [first, other]
                    .map(|values| if values.is_empty() { "not given".to_owned() } else { values.join(" ") });
                return Err(Failure::bad_input(format!(
                    "--{name} is {other} on rank {rank}, but {first} on rank 0; give all ranks the same"
                )));
            }
        }
    }
    Ok(())
}
