//! The flags that tell how sentences and pictures become samples.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use muster_cli::exit::Failure;
use muster_quant::{Model, Reading, Samples};

use super::with_cure;

/// How sentences and pictures are read.
#[derive(Args, Debug)]
pub struct ReadFlags {
    /// For sentences: a tokenizer.json [default: the one beside the model]
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,

    /// Cut a sentence to this many tokens [default: the model's or the tokenizer's limit, 512]
    #[arg(long, value_name = "N")]
    max_length: Option<NonZeroUsize>,

    /// A table's column of sentences [default: `text`, `sentence`, or the only one]
    #[arg(long, value_name = "COLUMN")]
    text: Option<String>,

    /// Its column with the second sentence of each pair
    #[arg(long, value_name = "COLUMN", requires = "text")]
    text_pair: Option<String>,

    /// Its column of labels [default: `label`, if there is one]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,

    /// For pictures: a preprocessor_config.json [default: the one beside the model]
    #[arg(long, value_name = "FILE")]
    preprocessor: Option<PathBuf>,

    /// The side of the square that the model sees [default: the model's, or the preprocessor's]
    #[arg(long, value_name = "PIXELS")]
    picture_size: Option<NonZeroUsize>,

    /// Bring a picture's shorter side to this, and cut that square from its middle [default: the preprocessor's, or squeeze it]
    #[arg(long, value_name = "PIXELS")]
    resize: Option<NonZeroUsize>,

    /// What is taken from pixels that go from 0 to 1 [default: the preprocessor's]
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    mean: Vec<f32>,

    /// What they are then divided by [default: the preprocessor's]
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    std: Vec<f32>,
}

impl ReadFlags {
    /// As the library takes them.
    pub fn reading(&self) -> Reading {
        Reading {
            tokenizer: self.tokenizer.clone(),
            max_length: self.max_length,
            text: self.text.iter().chain(&self.text_pair).cloned().collect(),
            label: self.label.clone(),
            preprocessor: self.preprocessor.clone(),
            size: self.picture_size,
            resize: self.resize,
            mean: self.mean.clone(),
            std: self.std.clone(),
        }
    }

    /// The samples at `path`, for this model.
    pub fn open(&self, path: &Path, model: &Model) -> Result<Samples, Failure> {
        self.reading().open(path, model).map_err(with_cure)
    }

    /// The same, if there is a path.
    pub fn open_any(&self, path: Option<&PathBuf>, model: &Model) -> Result<Option<Samples>, Failure> {
        path.map(|path| self.open(path, model)).transpose()
    }

    /// The files that the flags name.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.tokenizer.as_deref().into_iter().chain(self.preprocessor.as_deref())
    }
}
