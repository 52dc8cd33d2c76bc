//! Trains Transformers to translate, and translates with them, on CPUs or GPUs and on one machine or many. The model
//! and its files are Marian's.
//!
//! A [`Trainer`] learns from a [`Corpus`] and writes a [`Model`], and resumes from its checkpoint if it was stopped.
//! A [`Translator`] uses a model with its [`Vocabularies`]. Both tell an [`Observer`] what happens. All settings are
//! plain fields; [`options`] fills them from Marian's flags and configs.
//!
//! ```
//! use muster_nmt::{Architecture, Corpus, Hardware, Model, Task, Trainer, Translator, Vocabularies, VocabularyFiles};
//!
//! let folder = tempfile::tempdir()?;
//! let [pairs, words, model] = ["pairs.tsv", "words.yml", "model.npz"].map(|name| folder.path().join(name));
//! std::fs::write(&pairs, "a dog\tein Hund\na cat\teine Katze\n")?;
//!
//! // A vocabulary that is missing is made from the corpus.
//! let files = VocabularyFiles::new([&words, &words]);
//! let mut trainer = Trainer::new(Corpus::new([&pairs]), files.clone(), &model);
//! trainer.architecture = Some(Architecture { width: 32, inner_widths: [32; 2], ..Architecture::default() });
//! trainer.seed = Some(1);
//! trainer.learning.rate.peak = 0.01;
//! trainer.schedule.limits = vec!["100u".parse()?];
//! trainer.run(&())?;
//!
//! let model = Model::open(&model, None)?;
//! let translator = Translator::new(model, Vocabularies::open(&files)?, Task::default(), &Hardware::default())?;
//! assert_eq!(translator.translate(&["a cat", "a dog"])?, ["eine Katze", "ein Hund"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod corpus;
mod decode;
mod error;
mod export;
mod files;
mod gpu;
mod hardware;
mod kernels;
pub mod metrics;
mod model;
mod notes;
mod observer;
pub mod options;
mod text;
mod train;
mod translate;
pub mod vocab;
mod vocabularies;

pub use corpus::{BatchSize, Corpus, LengthLimit, Share};
pub use decode::{BeamRule, Search};
pub use error::{Change, Defect, Error, Purpose};
pub use export::{Export, Form};
pub use files::{FileSet, Model};
pub use gpu::Device;
pub use hardware::Hardware;
pub use kernels::{Activation, Cpu, Frequencies};
pub use model::{Architecture, Dropout};
pub use muster_gpu::Precision;
pub use notes::{Flaw, Marked, Note};
pub use observer::{Event, Observer, Position, Score, Speed, Summary};
pub use train::{
    CutTimes, Cuts, Ending, Learning, LearningRate, Measure, Metric, Optimiser, Period, Rank, Recipe,
    Restart, Schedule, Script, StallRule, Trainer, Unit, Validation, WrittenGradient,
};
pub use translate::{Task, TextFiles, Translator};
pub use vocabularies::{Segmenters, Vocabularies, VocabularyFiles};
