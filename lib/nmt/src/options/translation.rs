//! From options to all that a [`Translator`](crate::Translator) or an [`Export`] needs.

use std::path::PathBuf;

use super::Options;
use super::keys::TRANSLATOR;
use super::package::Package;
use crate::corpus::{LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE};
use crate::decode::{MOST_STEPS, WIDEST_BEAM};
use crate::{BeamRule, Error, Export, Form, LengthLimit, Search, Task, TextFiles, VocabularyFiles};

const RULES: [(&str, BeamRule); 4] = [
    ("marian", BeamRule::Marian),
    ("transformers", BeamRule::Transformers),
    ("transformers-early", BeamRule::TransformersEarly),
    ("transformers-late", BeamRule::TransformersLate),
];

/// What to translate with which models, and how.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Translation {
    /// Each with the weight of its log-probabilities.
    pub models: Vec<(PathBuf, f32)>,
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
    /// The models, whose first one's folder gives the options that are missing; and their vocabularies.
    fn packages(&mut self) -> Result<(Vec<Package>, VocabularyFiles), Error> {
        let packages =
            self.paths("model").iter().map(|path| Package::find(path)).collect::<Result<Vec<_>, _>>()?;
        let first =
            packages.first().ok_or_else(|| self.fault("model", "it is missing; give a trained model"))?;
        first.complete(self)?;
        let vocabularies = self
            .vocabularies(first.vocabularies.clone(), "the vocabularies that the model was trained with")?;
        Ok((packages, vocabularies))
    }

    /// Whether the text is in files that are named, which ranks could share.
    pub fn names_input(&self) -> bool {
        ["input", "score"].iter().flat_map(|name| self.paths(name)).any(|path| path.as_os_str() != "-")
    }

    /// What is to be translated.
    pub fn translation(&mut self) -> Result<Translation, Error> {
        let (packages, vocabularies) = self.packages()?;
        let weights = match self.numbers("weights", 0.0..=1e3)? {
            none if none.is_empty() => vec![1.0; packages.len()],
            weights if weights.len() == packages.len() && weights.iter().any(|&weight| weight > 0.0) => {
                weights
            }
            _ => {
                return Err(self.fault(
                    "weights",
                    format!("give one for each of the {} model(s), and not 0 for all", packages.len()),
                ));
            }
        };
        let scored = self.pairs("score")?;
        let scores = !scored.is_empty();
        let task = self.task(scores)?;
        let input = if scores { scored } else { vec![self.path("input")?.unwrap_or("-".into())] };
        let mut other_files = self.own_files()?;
        other_files.inputs.extend(packages.iter().flat_map(Package::config));
        let text =
            TextFiles { input, scores, output: self.path("output")?.unwrap_or("-".into()), other_files };
        // A model of another toolkit does not know its vocabulary, so only its folder can tell.
        let own_ids = |package: &Package| {
            Some(package.vocabularies.as_ref()?.each_ref().map(|path| std::fs::read(path).ok()))
        };
        if let Some(other) = packages[1..].iter().find(|other| {
            own_ids(other).zip(own_ids(&packages[0])).is_some_and(|(one, other)| one != other)
                && !self.has("vocabs")
        }) {
            let fault = format!(
                "{} has other vocabulary files than the first; if their ids are the same, give --vocabs",
                other.model.display()
            );
            return Err(self.fault("model", fault));
        }
        let models = packages.into_iter().map(|package| package.model).zip(weights).collect();
        Ok(Translation { models, vocabularies, task, text })
    }

    /// The model that is to be exported, its vocabularies, and where they go.
    pub fn export(&mut self) -> Result<(PathBuf, VocabularyFiles, Export), Error> {
        let (packages, vocabularies) = self.packages()?;
        let [package] = &packages[..] else {
            return Err(self.fault("model", "a folder holds one model; give one"));
        };
        if !self.has("to") {
            return Err(self.fault("to", "it is missing; give marian or transformers"));
        }
        let form = self.choice("to", &[("marian", Form::Marian), ("transformers", Form::Transformers)])?;
        let folder = self.path("out")?.filter(|path| path.as_os_str() != "-");
        let folder = folder.ok_or_else(|| self.fault("out", "give the folder to write"))?;
        let mut other_files = self.own_files()?;
        other_files.inputs.extend(package.config());
        Ok((
            package.model.clone(),
            vocabularies,
            Export { form, folder, search: self.search()?, other_files },
        ))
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
            most_tokens: self.optional_number("max-output-length", 1..=MOST_STEPS)?,
            rule: self.choice("beam-rule", &RULES)?,
        })
    }
}
