//! Options from YAML files.

use std::path::Path;

use muster_formats::spelling::{self, excerpt};
use muster_formats::text;

use super::{ALIASES, Given, Options, Tool, keys, yaml};
use crate::Error;

const LARGEST_CONFIG: usize = 1 << 20;

impl Options {
    /// The config at `path`, which the flags of `command` may ask to be interpolated or anchored.
    pub(super) fn read(tool: Tool, path: &Path, command: &Self) -> Result<Self, Error> {
        let text = text::read(path, LARGEST_CONFIG as u64).map_err(Error::reading(path))?;
        let mut config = Self::parse(tool, &text, &path.display().to_string())?;
        let known = || tool.keys().map(|key| key.name).chain(tool.other_names());
        if let Some(name) = config.given.keys().find(|&name| !known().any(|known| known == name)) {
            let advice = spelling::nearest(&excerpt(name), known())
                .map_or("see --help".into(), |near| format!("did you mean {near:?}?"));
            return Err(config.fault(name, format!("there is no such option; {advice}")));
        }
        if config.switch("interpolate-env-vars")? || command.switch("interpolate-env-vars")? {
            config.interpolate()?;
        }
        if config.switch("relative-paths")? || command.switch("relative-paths")? {
            config.anchor_paths(path.parent().unwrap_or(Path::new("")));
        }
        config.given.retain(|name, _| name != "relative-paths" && name != "interpolate-env-vars");
        Ok(config)
    }

    /// The options in the YAML `text`, known or not. `source` names it in errors.
    pub(crate) fn parse(tool: Tool, text: &str, source: &str) -> Result<Self, Error> {
        // The YAML parser would take a NUL for the end of the text.
        if text.len() > LARGEST_CONFIG || text.contains('\0') {
            let fault = "a config is text of at most 1 MiB; check the file".to_owned();
            return Err(Error::Option { origin: source.to_owned(), fault });
        }
        let entries = yaml::parse(text)
            .map_err(|(line, fault)| Error::Option { origin: format!("{source}, line {line}"), fault })?;
        let mut options = Self::new(tool);
        for yaml::Entry { key, values, line } in entries {
            let origin = format!("{source}, line {line}, {}", excerpt(&key));
            let name =
                ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| (*name).to_owned());
            options.given.insert(name, Given { values, origin });
        }
        Ok(options)
    }

    /// Takes from `defaults` the options that were not given, but for its files and those without an effect.
    pub(super) fn put_over(&mut self, defaults: &Self) -> Result<(), Error> {
        let idle = defaults.idle();
        for (name, given) in &defaults.given {
            if !idle.contains(&name.as_str()) && !is_path(name) {
                self.given.entry(name.clone()).or_insert_with(|| given.clone());
            }
        }
        self.tool.unsupported.iter().try_for_each(|names| self.refuse_unsupported(names))
    }

    fn interpolate(&mut self) -> Result<(), Error> {
        for Given { values, origin } in self.given.values_mut() {
            for value in values {
                let (mut done, mut rest) = (String::new(), value.as_str());
                while let Some((before, (name, after))) =
                    rest.split_once("${").and_then(|(before, inside)| Some((before, inside.split_once('}')?)))
                {
                    let fault = format!("the environment has no variable {}; set it", excerpt(name));
                    done += before;
                    done +=
                        &std::env::var(name).map_err(|_| Error::Option { origin: origin.clone(), fault })?;
                    rest = after;
                }
                *value = done + rest;
            }
        }
        Ok(())
    }

    fn anchor_paths(&mut self, folder: &Path) {
        let paths = self.given.iter_mut().filter(|(name, _)| is_path(name));
        for value in paths.flat_map(|(_, given)| &mut given.values) {
            if !matches!(value.as_str(), "" | "-" | "stdin" | "stdout" | "none") {
                *value = folder.join(&value).to_string_lossy().into_owned();
            }
        }
    }
}

fn is_path(name: &str) -> bool {
    keys::PATHS.split_whitespace().any(|path| path == name)
}
