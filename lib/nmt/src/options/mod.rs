//! The one reader of Marian's options, which come from presets, YAML files and the command line.
//!
//! Values stay text, each with the place it came from, until a method of [`Options`] reads them into typed settings.
//! So every error can name the flag, or the file and the line.

mod advice;
mod architecture;
mod common;
mod config;
mod generation;
mod keys;
mod learning;
mod package;
mod training;
mod translation;
mod unused;
pub(crate) mod yaml;

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::str::FromStr;

pub use keys::{ALIASES, Arity, EXPORTER, Group, Key, TRAINER, TRANSLATOR, Tool};
use muster_formats::spelling::{self, excerpt};
pub use training::Stage;
pub use translation::Translation;

use crate::Error;

#[derive(Clone, Debug)]
struct Given {
    values: Vec<String>,
    origin: String,
}

/// The numbers that an option may have.
pub(crate) trait Bounds<T>: Debug {
    fn admit(&self, number: &T) -> bool;
}

impl<T: PartialOrd, R: RangeBounds<T> + Debug> Bounds<T> for R {
    fn admit(&self, number: &T) -> bool {
        self.contains(number)
    }
}

/// The options of one run of a tool.
#[derive(Clone, Debug)]
pub struct Options {
    tool: Tool,
    given: BTreeMap<String, Given>,
}

impl Options {
    fn new(tool: Tool) -> Self {
        Self { tool, given: BTreeMap::new() }
    }

    /// Puts the command line's `flags` over the configs that they name, and those over the presets.
    pub fn gather(tool: Tool, flags: impl IntoIterator<Item = (String, Vec<String>)>) -> Result<Self, Error> {
        let mut command = Self::new(tool);
        for (name, values) in flags {
            command.given.insert(name.clone(), Given { values, origin: format!("--{name}") });
        }
        let mut options = Self::new(tool);
        for path in command.paths("config") {
            let config = Self::read(tool, &path, &command)?;
            options.given.extend(config.given);
        }
        options.given.extend(command.given);
        options.add_presets()?;
        options.add_recipe()?;
        for names in tool.unsupported {
            options.refuse_unsupported(names)?;
        }
        Ok(options)
    }

    fn add_presets(&mut self) -> Result<(), Error> {
        let tasks = self.given.get("task").map(|given| given.values.clone()).unwrap_or_default();
        for task in tasks.iter().rev() {
            let Some((_, configs)) = keys::TASKS.iter().find(|(name, _)| name == task) else {
                let task = excerpt(task);
                let advice = spelling::advice(&task, keys::TASKS.map(|(name, _)| name));
                return Err(self.fault("task", format!("there is no preset {task:?}; {advice}")));
            };
            for config in *configs {
                for (name, Given { values, .. }) in Self::parse(self.tool, config, task)?.given {
                    let origin = format!("{name} of --task {task}");
                    self.given.entry(name).or_insert(Given { values, origin });
                }
            }
        }
        Ok(())
    }

    fn refuse_unsupported(&self, names: &str) -> Result<(), Error> {
        for entry in names.split_whitespace() {
            let (name, off) = entry.split_once('=').unwrap_or((entry, ""));
            let is_off = |value: &String| match off {
                _ if value.is_empty() => true,
                "true" => truth(value) == Some(true),
                "" => truth(value) == Some(false) || count(value) == Some(0.0),
                _ => off.split(',').any(|off| off == value),
            };
            if let Some(value) =
                self.given.get(name).and_then(|given| given.values.iter().find(|value| !is_off(value)))
            {
                let fault =
                    format!("{:?} would change the result, and Muster does not support it", excerpt(value));
                return Err(self.fault(name, format!("{fault}; {}", unused::cure(name))));
            }
        }
        Ok(())
    }

    /// The options that were given and have no effect.
    fn idle(&self) -> Vec<&str> {
        let is_idle = |name: &&str| {
            self.tool.idle.iter().flat_map(|names| names.split_whitespace()).any(|idle| idle == *name)
        };
        self.given.keys().map(String::as_str).filter(is_idle).collect()
    }

    /// A config with the options that were given, or if `is_full` with all that the tool uses.
    pub fn to_yaml(&self, is_full: bool) -> String {
        let is_wanted =
            |key: &&Key| !matches!(key.name, "config" | "dump-config") && (is_full || self.has(key.name));
        let line = |key: &Key| yaml::line(key.name, &self.list(key.name), key.arity == Arity::Many);
        self.tool.keys().filter(is_wanted).map(line).collect()
    }

    /// The values that all ranks of a job must share. Of a path, only whether there is one counts.
    pub fn shared(&self) -> Vec<(String, Vec<String>)> {
        let is_among = |names: &str, name| names.split_whitespace().any(|other| other == name);
        let values = |name| match self.list(name) {
            paths if is_among(keys::PATHS, name) => Vec::from_iter(paths.first().map(|_| "given".to_owned())),
            values => values.into_iter().map(str::to_owned).collect(),
        };
        let names = self.tool.keys().map(|key| key.name).filter(|&name| !is_among(keys::OWN, name));
        names.map(|name| (name.to_owned(), values(name))).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// Whether it was given on the command line.
    fn is_flag(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|given| given.origin.strip_prefix("--") == Some(name))
    }

    /// An error about the option, which says where it was given.
    fn fault(&self, name: &str, fault: impl Display) -> Error {
        let origin = self.given.get(name).map_or_else(|| format!("--{name}"), |given| given.origin.clone());
        Error::Option { origin, fault: fault.to_string() }
    }

    /// Its values, or its default's.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        let Some(Given { values, .. }) = self.given.get(name) else {
            let keys = self.tool.keys().filter(|key| key.name == name);
            return keys.flat_map(|key| key.default.split_whitespace()).collect();
        };
        values.iter().map(String::as_str).filter(|value| !value.is_empty()).collect()
    }

    /// Its values as paths, with Marian's names for the standard streams turned into `-`.
    fn paths(&self, name: &str) -> Vec<PathBuf> {
        let path = |path| if matches!(path, "stdin" | "stdout") { "-" } else { path }.into();
        self.list(name).into_iter().map(path).collect()
    }

    /// Its one path, if it has any.
    fn path(&self, name: &str) -> Result<Option<PathBuf>, Error> {
        self.text(name).map(|_| self.paths(name).pop())
    }

    /// Its one value, which may be empty.
    fn text(&self, name: &str) -> Result<&str, Error> {
        match self.list(name)[..] {
            [] => Ok(""),
            [value] => Ok(value),
            ref values => {
                Err(self.fault(name, format!("it takes one value, and has {}; keep one", values.len())))
            }
        }
    }

    fn switch(&self, name: &str) -> Result<bool, Error> {
        let value = self.text(name)?;
        truth(value).ok_or_else(|| {
            self.fault(name, format!("{:?} is neither true nor false; write one of them", excerpt(value)))
        })
    }

    /// Its value, which is one of `choices` in any letter case.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, Error> {
        self.choose(name, self.text(name)?, choices)
    }

    /// One of its values, as one of `choices`.
    fn choose<T: Copy>(&self, name: &str, value: &str, choices: &[(&str, T)]) -> Result<T, Error> {
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(value));
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let value = excerpt(value);
            let advice = spelling::advice(&value, choices.iter().map(|&(choice, _)| choice));
            self.fault(name, format!("{value:?} is not supported; {advice}"))
        })
    }

    /// Its one number, which lies in `range`.
    fn number<T: FromStr>(&self, name: &str, range: impl Bounds<T>) -> Result<T, Error> {
        self.read_number(name, self.text(name)?, &range)
    }

    /// The same, unless it has no value.
    pub(crate) fn optional_number<T: FromStr>(
        &self,
        name: &str,
        range: impl Bounds<T>,
    ) -> Result<Option<T>, Error> {
        (!self.list(name).is_empty()).then(|| self.number(name, range)).transpose()
    }

    /// Its numbers, which lie in `range`.
    fn numbers<T: FromStr>(&self, name: &str, range: impl Bounds<T>) -> Result<Vec<T>, Error> {
        self.list(name).into_iter().map(|value| self.read_number(name, value, &range)).collect()
    }

    fn read_number<T: FromStr>(&self, name: &str, value: &str, range: &impl Bounds<T>) -> Result<T, Error> {
        value.parse().ok().filter(|number| range.admit(number)).ok_or_else(|| {
            let kind = if "0.5".parse::<T>().is_ok() { "number" } else { "whole number" };
            self.fault(name, format!("{:?} does not fit; give a {kind} in {range:?}", excerpt(value)))
        })
    }
}

fn truth(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "1" => Some(true),
        "false" | "no" | "off" | "n" | "0" | "" => Some(false),
        _ => None,
    }
}

/// A number, whatever unit follows it.
fn count(value: &str) -> Option<f64> {
    value.trim_end_matches(['u', 't', 'e']).parse().ok()
}
