//! What the translation tools share: Marian's command line and logs.

pub mod log;
pub mod translate;

use std::io::{self, Write};

use clap::{Arg, ArgMatches, Command};
use muster_cli::exit::{Exit, Failure, abridged};
use muster_nmt::Error;
use muster_nmt::options::{ALIASES, Arity, Key, Options, Tool};

/// The letters of Marian's options that are not used here.
const OTHER_LETTERS: [(&str, char); 3] = [("workspace", 'w'), ("tempdir", 'T'), ("gemm-type", 'g')];

/// What a tool says of itself.
pub trait Described {
    /// Its options.
    const TOOL: Tool;
    /// Its name, its purpose, and the end of its help.
    const TEXTS: [&'static str; 3];
}

/// The flags on a command line, as text.
pub struct Flags<T> {
    given: Vec<(String, Vec<String>)>,
    tool: std::marker::PhantomData<T>,
}

impl<T: Described> Flags<T> {
    /// The options of the flags, their configs and their presets.
    pub fn options(&self) -> Result<Options, Error> {
        Options::gather(T::TOOL, self.given.clone())
    }
}

fn argument(key: &Key) -> Arg {
    let has_default = !matches!(key.default, "" | "false");
    let help =
        if has_default { format!("{} [default: {}]", key.help, key.default) } else { key.help.to_owned() };
    let aliases = ALIASES.into_iter().filter(|&(_, name)| name == key.name).map(|(alias, _)| alias);
    let argument = Arg::new(key.name).long(key.name).short(key.short).aliases(aliases).help(help);
    let argument = argument
        .value_name(if key.arity == Arity::Optional("true") { "BOOL" } else { "VALUE" })
        .allow_negative_numbers(true);
    match key.arity {
        Arity::One => argument,
        Arity::Optional(bare) => argument.num_args(0..=1).default_missing_value(bare),
        Arity::Many if key.name == "config" => argument.num_args(1..).action(clap::ArgAction::Append),
        Arity::Many => argument.num_args(1..),
    }
}

impl<T: Described> clap::CommandFactory for Flags<T> {
    fn command() -> Command {
        let [name, about, after] = T::TEXTS;
        let command = Command::new(name).about(about).after_help(after).version(env!("CARGO_PKG_VERSION"));
        let used = T::TOOL
            .groups
            .iter()
            .flat_map(|&(heading, keys)| keys.iter().map(move |key| argument(key).help_heading(heading)));
        let others = T::TOOL.other_names().filter(|&name| name != "version").map(|name| {
            let letter =
                OTHER_LETTERS.into_iter().find(|&(known, _)| known == name).map(|(_, letter)| letter);
            Arg::new(name)
                .long(name)
                .short(letter)
                .num_args(0..)
                .default_missing_value("true")
                .allow_negative_numbers(true)
                .hide(true)
        });
        command.args_override_self(true).args(used).args(others)
    }

    fn command_for_update() -> Command {
        Self::command()
    }
}

impl<T> clap::FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |name: &str| matches.get_many::<String>(name).into_iter().flatten().cloned().collect();
        Ok(Self {
            given: matches.ids().map(|name| (name.to_string(), values(name.as_str()))).collect(),
            tool: Default::default(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.given.extend(Self::from_arg_matches(matches)?.given);
        Ok(())
    }
}

impl<T: Described> clap::Parser for Flags<T> {}

/// Prints a config, which is all of the work.
pub fn print(config: &str) -> Result<Exit, Failure> {
    io::stdout().write_all(config.as_bytes()).map(|()| Exit::Done).map_err(Failure::from_output)
}

/// The failure for an `error` of a run, with the flag that cures it.
pub fn explained(options: &Options, error: Error) -> Failure {
    match error {
        Error::StandardOutput(error) => Failure::from_output(error),
        _ => Failure { message: abridged(options.explain(&error)), ..error.into() },
    }
}
