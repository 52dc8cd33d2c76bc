//! From options to all that a [`Translator`](crate::Translator) needs.

use std::path::PathBuf;

use super::Options;
use super::keys::TRANSLATOR;
use super::opus::Package;
use crate::corpus::{LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE};
use crate::decode::WIDEST_BEAM;
use crate::{Error, LengthLimit, Search, Task, TextFiles, VocabularyFiles};

/// What to translate with which model, and how.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Translation {
    pub model: PathBuf,
    pub vocabularies: VocabularyFiles,
    pub task: Task,
    pub text: TextFiles,
}

impl Default for Task {
    /// Marian's search.
    fn default() -> Self {
        Options::new(TRANSLATOR).task(false).expect("the defaults are valid")
    }
}

impl Options {
    /// What is to be translated. The `decoder.yml` of a model's folder first gives the options that are missing.
    pub fn translation(&mut self) -> Result<Translation, Error> {
        let package = match &self.paths("model")[..] {
            [path] => Package::find(path)?,
            [] => return Err(self.fault("model", "it is missing; give the model to translate with")),
            _ => return Err(self.fault("model", "ensembles are not supported; give one model")),
        };
        package.complete(self)?;
        let scored = self.pairs("score")?;
        let scores = !scored.is_empty();
        let task = self.task(scores)?;
        let input = if scores { scored } else { vec![self.path("input")?.unwrap_or("-".into())] };
        let mut other_files = self.own_files()?;
        other_files.inputs.extend(package.config());
        let text =
            TextFiles { input, scores, output: self.path("output")?.unwrap_or("-".into()), other_files };
        let vocabularies =
            self.vocabularies(package.vocabularies, "the vocabularies that the model was trained with")?;
        Ok(Translation { model: package.model, vocabularies, task, text })
    }

    fn task(&self, scores: bool) -> Result<Task, Error> {
        let search = Search { lists_all: self.switch("n-best")?, ..self.search()? };
        if scores && (search.lists_all || !matches!(self.text("input")?, "-" | "stdin")) {
            let fault = "it names its own input and makes no translations; leave out --input and --n-best";
            return Err(self.fault("score", fault));
        } else if !scores && self.text("tsv-fields")? == "2" {
            return Err(
                self.fault("tsv-fields", "a line to translate has one field; leave it out, or give --score")
            );
        }
        let longest = self.optional_number("max-length", 2..=LONGEST_SENTENCE)?;
        let crops = match self.text("max-length-crop")? {
            "" => longest.is_some(),
            _ => self.switch("max-length-crop")?,
        };
        let longest = longest.unwrap_or(if scores { LONGEST_SENTENCE } else { LONGEST_USUAL_SENTENCE });
        Ok(Task {
            search,
            limit: LengthLimit { longest, crops },
            prints_pieces: self.switch("no-spm-decode")?,
        })
    }

    pub(super) fn search(&self) -> Result<Search, Error> {
        Ok(Search {
            beam: self.number("beam-size", 1..=WIDEST_BEAM)?,
            lists_all: false,
            allows_unk: self.switch("allow-unk")?,
            normalisation: self.number("normalize", 0.0..=8.0)?,
            word_penalty: self.number("word-penalty", -1e3..=1e3)?,
            length_factor: self.optional_number("max-length-factor", 0.01..=1e3)?,
        })
    }
}
