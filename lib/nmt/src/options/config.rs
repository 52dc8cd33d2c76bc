//! Options from YAML files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use muster_formats::spelling;

use super::{ALIASES, Given, Options, Tool, keys, yaml};
use crate::Error;
use crate::text::excerpt;

const LARGEST_CONFIG: usize = 1 << 20;
const UNFIT: &str = "a config is UTF-8 text of at most 1 MiB; check the file, or save it as UTF-8";

impl Options {
    /// The config at `path`, which the flags of `command` may ask to be interpolated or anchored.
    pub(super) fn read(tool: Tool, path: &Path, command: &Self) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut bytes))
            .map_err(Error::reading(path))?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Error::file(path, UNFIT))?;
        let mut config = Self::parse(tool, text, &path.display().to_string())?;
        let known = || tool.keys().map(|key| key.name).chain(tool.other_names());
        if let Some((name, given)) =
            config.given.iter().find(|(name, _)| !known().any(|known| known == *name))
        {
            let advice = spelling::nearest(&excerpt(name), known())
                .map_or("see --help".into(), |near| format!("did you mean {near:?}?"));
            return Err(Error::Option {
                origin: given.origin.clone(),
                fault: format!("there is no such option; {advice}"),
            });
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
        if text.len() > LARGEST_CONFIG {
            return Err(Error::file(Path::new(source), UNFIT));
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

    /// The config at `path` by itself.
    pub(crate) fn of_config(tool: Tool, path: &Path) -> Result<Self, Error> {
        Self::read(tool, path, &Self::new(tool))
    }

    /// Takes from `defaults` the options that were not given, but for its files and those without an effect.
    pub(crate) fn put_over(&mut self, defaults: &Self) -> Result<(), Error> {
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
