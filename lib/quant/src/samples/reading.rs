//! Samples from sentences and pictures, prepared as the files beside a model say.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use muster_formats::jsonc;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file::has_extension;
use super::{EXTENSIONS, Samples, pictures, sentences};
use crate::{Model, Result};

const OF_TEXT: [&str; 7] = ["txt", "csv", "tsv", "json", "jsonl", "parquet", "gz"];

/// How sentences and pictures become tensors. What is not given comes from the files beside the model.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// A `tokenizer.json`.
    pub tokenizer: Option<PathBuf>,
    /// The most tokens of a sample.
    pub max_length: Option<NonZeroUsize>,
    /// A table's column of sentences, or two for pairs.
    pub text: Vec<String>,
    /// Its column of labels.
    pub label: Option<String>,
    /// A `preprocessor_config.json`.
    pub preprocessor: Option<PathBuf>,
    /// The side of the square that the model sees.
    pub size: Option<NonZeroUsize>,
    /// A picture's shorter side is brought to this, and that square is cut from its middle.
    pub resize: Option<NonZeroUsize>,
    /// What is taken from pixels that go from 0 to 1: one number, or one for each channel.
    pub mean: Vec<f32>,
    /// What they are then divided by.
    pub std: Vec<f32>,
}

impl Reading {
    /// Whether `path` holds sentences or pictures for this model, and no tensors.
    pub fn applies_to(&self, path: &Path, model: &Model) -> bool {
        if path.is_dir() {
            let mut entries = path.read_dir().into_iter().flatten().flatten();
            return !entries.any(|entry| has_extension(&entry.path(), &EXTENSIONS)) && pictures::are_in(path);
        }
        let takes_tokens = model.inputs().iter().any(|input| input.name == sentences::TOKENS);
        let is_told = self.tokenizer.is_some() && !has_extension(path, &EXTENSIONS);
        is_told || (takes_tokens && has_extension(path, &OF_TEXT))
    }

    /// The samples for `model` in a text file, a table, a folder of pictures, or whatever [`Samples::open`] takes.
    pub fn open(&self, path: &Path, model: &Model) -> Result<Samples> {
        match self.applies_to(path, model) {
            false => Samples::open(path),
            true if path.is_dir() => Samples::of_files(path, vec![pictures::read(path, model, self)?]),
            true => Samples::of_files(path, sentences::read(path, model, self)?),
        }
    }
}

pub fn load<T: DeserializeOwned + Default>(path: Option<PathBuf>) -> Result<T> {
    path.map_or_else(|| Ok(T::default()), |path| Ok(jsonc::parse(&path, &jsonc::read_text(&path)?)?))
}

/// The names that a model's `config.json` gives its classes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Classes {
    id2label: Option<HashMap<String, String>>,
}

impl Classes {
    pub fn of(model: &Model) -> Result<Self> {
        load(model.companion("config.json"))
    }

    pub fn count(&self) -> Option<usize> {
        self.id2label.as_ref().map(HashMap::len)
    }

    /// The class of each name in lower case. ImageNet's have several names with commas between, of which some recur.
    pub fn by_name(&self) -> HashMap<String, f32> {
        let mut named = HashMap::<String, Option<f32>>::new();
        let labels =
            self.id2label.iter().flatten().filter_map(|(class, names)| Some((class.parse().ok()?, names)));
        for (class, names) in labels {
            for name in names.split(',').chain([&**names]) {
                named.entry(plain(name)).or_insert(Some(class)).take_if(|known| *known != class);
            }
        }
        named.into_iter().filter_map(|(name, class)| Some((name, class?))).collect()
    }
}

/// A class's name as it is compared.
pub fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace('_', " ")
}
