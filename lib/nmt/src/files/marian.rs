//! What lies in and beside a model as Marian's YAML: its description, and the config for decoding it.

use std::io;
use std::path::{Component, Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::corpus::LONGEST_SENTENCE;
use crate::options::{Options, TRAINER, yaml};
use crate::{Architecture, Defect, Error, Segmenters, VocabularyFiles};

/// A model that Marian computes is still written as version 1.
const VERSION: u32 = 2;
/// Taken for the longest target of a model that does not say. Few are trained on sentences of more tokens.
const LONGEST_TARGET_ELSEWHERE: usize = 350;

/// What a model's file says besides its tensors.
pub struct Description {
    pub architecture: Architecture,
    /// The fingerprints of the vocabularies that it was trained with, if Muster wrote it.
    pub vocabularies: Option<[u64; 2]>,
    /// The most tokens of a target that it was trained on.
    pub longest_target: usize,
}

impl Description {
    pub fn of(architecture: Architecture) -> Self {
        Self { architecture, vocabularies: None, longest_target: LONGEST_TARGET_ELSEWHERE }
    }

    /// Reads the `text` that the file at `path` holds.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let options = Options::parse(TRAINER, text, &path.display().to_string())?;
        if options.optional_number("muster-format", 0..=VERSION).is_err() {
            return Err(Defect::LaterVersion.at(path));
        }
        let read_hash = |hash: &str| u64::from_str_radix(hash.trim_start_matches('#'), 16).ok();
        let hashes: Option<Vec<_>> = options.list("muster-vocabs").into_iter().map(read_hash).collect();
        let longest_target = options.optional_number("muster-longest-target", 0..=LONGEST_SENTENCE)?;
        Ok(Self {
            architecture: options.architecture()?,
            vocabularies: hashes.and_then(|hashes| hashes.try_into().ok()),
            longest_target: longest_target.unwrap_or(LONGEST_TARGET_ELSEWHERE),
        })
    }

    pub fn to_yaml(&self) -> String {
        let hashes = Vec::from_iter(self.vocabularies.iter().flatten().map(|hash| format!("#{hash:016x}")));
        let version = if self.architecture.is_marians() { 1 } else { VERSION };
        self.architecture.to_yaml()
            + &yaml::line("muster-format", &[version.to_string()], false)
            + &yaml::line("muster-longest-target", &[self.longest_target.to_string()], false)
            + &yaml::line("muster-vocabs", &hashes, true)
    }
}

/// The files of `MODEL.decoder.yml`. The folder of `model` exists; paths start from it, so they work from any other.
pub fn decoder_config(model: &Path, vocabularies: &VocabularyFiles) -> io::Result<String> {
    let folder = folder_of(model).canonicalize()?;
    let line_of_paths = |key, paths: &[PathBuf]| {
        let paths = paths.iter().map(|path| seen_from(&folder, path)).collect::<io::Result<Vec<_>>>()?;
        io::Result::Ok(yaml::line(key, &paths, true))
    };
    let mut config = yaml::line("relative-paths", &["true"], false);
    config += &line_of_paths("models", &[model.to_owned()])?;
    config += &line_of_paths("vocabs", &vocabularies.paths)?;
    match &vocabularies.segmenters {
        Segmenters::Beside => {}
        Segmenters::None => config += &yaml::line("segmenters", &["none"], true),
        Segmenters::Named(paths) => config += &line_of_paths("segmenters", paths)?,
    }
    Ok(config)
}

/// `path` as it is reached from the canonical `folder`.
fn seen_from(folder: &Path, path: &Path) -> io::Result<String> {
    let path = folder_of(path).canonicalize()?.join(path.file_name().unwrap_or_default());
    let shared = folder.components().zip(path.components()).take_while(|(one, other)| one == other).count();
    let upwards = folder.components().skip(shared).map(|_| Component::ParentDir);
    // Two paths that share only the root do not move together.
    let relative = if shared > 1 { upwards.chain(path.components().skip(shared)).collect() } else { path };
    Ok(relative.to_string_lossy().into_owned())
}
