//! The folders in which OPUS-MT and transformers publish their models.

use std::path::{Path, PathBuf};

use muster_formats::atomic::folder_of;

use super::Options;
use super::keys::TRANSLATOR;
use crate::files::transformers::{self, VOCABULARIES};
use crate::vocabularies::segmenters_in;
use crate::{Defect, Error};

/// A model's file, and what its folder says about using it.
pub struct Package {
    pub model: PathBuf,
    /// Its vocabularies, if the folder tells which they are.
    pub vocabularies: Option<[PathBuf; 2]>,
    /// The folder's `decoder.yml`, if that is of this model.
    decoder: Option<(PathBuf, Options)>,
    is_of_transformers: bool,
}

impl Package {
    /// `path` is a model's file, or a folder.
    pub fn find(path: &Path) -> Result<Self, Error> {
        let folder = if path.is_dir() { path } else { folder_of(path) };
        let weights = if path.is_dir() { transformers::weights_in(path) } else { Some(path.to_owned()) };
        if let Some(model) = weights.filter(|weights| transformers::is_weights(weights)) {
            let [source, target] =
                VOCABULARIES.map(|name| Some(folder.join(name)).filter(|path| path.is_file()));
            let vocabularies = source.map(|source| [source.clone(), target.unwrap_or(source)]);
            return Ok(Self { model, vocabularies, decoder: None, is_of_transformers: true });
        }
        let has_segmenters = segmenters_in(folder).is_some();
        let config = Some(folder.join("decoder.yml"))
            .filter(|config| config.is_file() && (path.is_dir() || has_segmenters));
        let config = config
            .map(|path| {
                Options::read(TRANSLATOR, &path, &Options::new(TRANSLATOR)).map(|options| (path, options))
            })
            .transpose()?;
        // Some name their files by paths of the machine that trained them.
        let named = |key| -> Vec<PathBuf> {
            let paths = config.iter().flat_map(|(_, options)| options.paths(key));
            paths.map(|path| folder.join(path.file_name().unwrap_or_default())).collect()
        };
        let models = named("model");
        let model = match &models[..] {
            _ if !path.is_dir() => path.to_owned(),
            [model] if model.is_file() => model.clone(),
            _ => only_file(folder, ".npz").ok_or_else(|| Defect::NoSoleModel.at(path))?,
        };
        let is_described = path.is_dir() || models.iter().any(|named| named.file_name() == model.file_name());
        let vocabularies = <[PathBuf; 2]>::try_from(named("vocabs"))
            .ok()
            .filter(|paths| is_described && paths.iter().all(|path| path.is_file()))
            .or_else(|| vocabularies_by_name(folder).filter(|_| has_segmenters));
        Ok(Self { model, vocabularies, decoder: config.filter(|_| is_described), is_of_transformers: false })
    }

    /// Gives `options` the folder's search, where they say nothing else.
    pub fn complete(&self, options: &mut Options) -> Result<(), Error> {
        if self.is_of_transformers {
            options.put_over(&super::generation::read(folder_of(&self.model))?)?;
        }
        self.decoder.iter().try_for_each(|(_, defaults)| options.put_over(defaults))
    }

    /// The config that was read for it.
    pub fn config(&self) -> Vec<PathBuf> {
        let of_transformers = [transformers::CONFIG, transformers::GENERATION_CONFIG]
            .map(|name| self.model.with_file_name(name));
        let of_transformers = of_transformers.into_iter().filter(|_| self.is_of_transformers);
        of_transformers.chain(self.decoder.iter().map(|(path, _)| path.clone())).collect()
    }
}

fn vocabularies_by_name(folder: &Path) -> Option<[PathBuf; 2]> {
    let endings =
        [["src.vocab.yml", "trg.vocab.yml"], ["src.vocab", "trg.vocab"], ["vocab.yml", "vocab.yml"]];
    endings
        .into_iter()
        .find_map(|[source, target]| Some([only_file(folder, source)?, only_file(folder, target)?]))
}

/// The one file in `folder` whose name has this ending.
fn only_file(folder: &Path, ending: &str) -> Option<PathBuf> {
    let paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let paths: Vec<PathBuf> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    paths.try_into().ok().map(|[only]: [PathBuf; 1]| only)
}
