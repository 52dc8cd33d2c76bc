//! `MODEL.decoder.yml`: the config with which `nmt-translate` or Marian decodes a model as its validation did.

use std::io;
use std::path::{Component, Path, PathBuf};

use muster_formats::atomic::folder_of;

use crate::Vocabularies;
use crate::options::{Options, yaml};

/// The config for `model`, whose folder exists. Its paths start from that folder, so it works from any other.
pub fn decoder_config(model: &Path, vocabularies: &Vocabularies, options: &Options) -> io::Result<String> {
    let folder = folder_of(model).canonicalize()?;
    let line_of_paths = |key, paths: &[PathBuf]| {
        let paths = paths.iter().map(|path| seen_from(&folder, path)).collect::<io::Result<Vec<_>>>()?;
        io::Result::Ok(yaml::line(key, &paths, true))
    };
    let mut config = yaml::line("relative-paths", &["true"], false);
    config += &line_of_paths("models", &[model.to_owned()])?;
    config += &line_of_paths("vocabs", &vocabularies.paths)?;
    match &options.paths("segmenters")[..] {
        [] => {}
        [none] if none == Path::new("none") => config += &yaml::line("segmenters", &["none"], true),
        paths => config += &line_of_paths("segmenters", paths)?,
    }
    for key in ["beam-size", "normalize", "word-penalty", "max-length-factor", "allow-unk", "dim-vocabs"] {
        let values = options.list(key);
        if !values.is_empty() && (options.has(key) || matches!(key, "beam-size" | "normalize")) {
            config += &yaml::line(key, &values, key == "dim-vocabs");
        }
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
