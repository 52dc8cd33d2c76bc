//! From options to a [`Trainer`].

use std::path::{Path, PathBuf};

use muster_formats::lock::beside;
use muster_formats::shards::Shards;
use xxhash_rust::xxh3::xxh3_64;

use super::keys::TRAINER;
use super::package::Package;
use super::{Options, yaml};
use crate::corpus::LONGEST_SENTENCE;
use crate::metrics::Tokeniser;
use crate::train::*;
use crate::{Corpus, Error, Purpose, Share, VocabularyFiles};

/// They differ between the ends of the gradient pipe, which are one run, or do not bear on training.
const NOT_OF_THE_RUN: [&str; 4] = ["write-gradient", "apply-gradient", "log", "valid-log"];
/// The hashes in checkpoints of version 1 leave these out too.
const NOT_IN_VERSION_1: [&str; 2] = ["logical-epoch", "normalize-gradient"];

/// One end of the pipe that makes one update.
#[derive(Debug)]
pub enum Stage {
    /// [`Trainer::write_gradient`], to this file.
    WriteGradient(PathBuf),
    /// [`Trainer::apply_gradient`].
    ApplyGradient,
}

impl Trainer {
    /// With Marian's defaults, which never end.
    pub fn new(corpus: Corpus, vocabularies: VocabularyFiles, model: &Path) -> Self {
        let trainer =
            Options::new(TRAINER).trainer_of(corpus, vocabularies, 1).expect("the defaults are valid");
        Self { model: model.into(), decoder_config: String::new(), ..trainer }
    }
}

impl Options {
    /// The stage that is asked for, if one is, of the rank with this `share`.
    pub fn stage(&self, share: Share) -> Result<Option<Stage>, Error> {
        let applies = self.switch("apply-gradient")?;
        let Some(pattern) = self.path("write-gradient")? else {
            return Ok(applies.then_some(Stage::ApplyGradient));
        };
        let other_end = "it is the other end of the pipe from --write-gradient; give one of them";
        match Shards::of(&pattern) {
            _ if applies => Err(self.fault("apply-gradient", other_end)),
            Some(shards) => Ok(Some(Stage::WriteGradient(shards.path(share.number)))),
            None if share.count == 1 => Ok(Some(Stage::WriteGradient(pattern))),
            None => {
                Err(self.fault("write-gradient", "all ranks would write one file; put {rank} in its name"))
            }
        }
    }

    /// The trainer of a job of `ranks`.
    pub fn trainer(&self, ranks: usize) -> Result<Trainer, Error> {
        let corpus = Corpus {
            files: self.pairs("train-sets")?,
            max_length: self.optional_number("max-length", 2..=LONGEST_SENTENCE)?,
            crops: self.switch("max-length-crop")?,
            index: self.path("corpus-index")?,
        };
        let pretrained = self.path("pretrained-model")?.map(|path| Package::find(&path)).transpose()?;
        let usual = match (&pretrained, &corpus.files[..]) {
            (_, []) => {
                return Err(
                    self.fault("train-sets", "it is missing; give the source's and the target's text")
                );
            }
            (Some(package), _) => package.vocabularies.clone(),
            (None, [source, target]) => Some([source, target].map(|text| beside(text, "yml"))),
            _ => None,
        };
        let vocabularies = self.vocabularies(usual, "the source's and the target's vocabulary")?;
        let mut trainer = self.trainer_of(corpus, vocabularies, ranks)?;
        match pretrained {
            Some(package) => {
                trainer.other_files.inputs.extend(package.config());
                trainer.pretrained = Some(package.model);
            }
            None => trainer.architecture = Some(self.architecture()?),
        }
        Ok(trainer)
    }

    fn trainer_of(
        &self,
        corpus: Corpus,
        vocabularies: VocabularyFiles,
        ranks: usize,
    ) -> Result<Trainer, Error> {
        let mut other_files = self.own_files()?;
        other_files.add(Purpose::Gradient, self.path("write-gradient")?);
        let restart =
            || Restart { key: self.run_key(&[]), key_in_version_1: self.run_key(&NOT_IN_VERSION_1) };
        Ok(Trainer {
            corpus,
            vocabularies,
            model: self.path("model")?.unwrap_or_default(),
            architecture: self.architecture().ok(),
            seed: Some(self.number("seed", 0..=u64::MAX)?).filter(|&seed| seed != 0),
            pretrained: None,
            accepts_other_vocabularies: self.switch("other-vocabs")?,
            accepts_other_corpus: self.switch("no-restore-corpus")?,
            restart: self.switch("restart")?.then(restart),
            learning: self.learning(ranks)?,
            schedule: self.schedule()?,
            validation: self.validation()?,
            decoder_config: self.decoder_config(),
            other_files,
        })
    }

    fn run_key(&self, left_out: &[&str]) -> u64 {
        let counts = |line: &&str| {
            line.split_once(':')
                .is_some_and(|(key, _)| !NOT_OF_THE_RUN.contains(&key) && !left_out.contains(&key))
        };
        xxh3_64(String::from_iter(self.to_yaml(false).lines().filter(counts)).as_bytes())
    }

    /// The options with which a model is decoded as its validation did.
    fn decoder_config(&self) -> String {
        let others = [
            "word-penalty",
            "max-length-factor",
            "max-output-length",
            "beam-rule",
            "allow-unk",
            "dim-vocabs",
        ];
        let keys =
            ["beam-size", "normalize"].into_iter().chain(others.into_iter().filter(|key| self.has(key)));
        let line = |key| yaml::line(key, &self.list(key), key == "dim-vocabs");
        keys.filter(|key| !self.list(key).is_empty()).map(line).collect()
    }

    pub(super) fn periods(&self, name: &str) -> Result<Vec<Period>, Error> {
        let texts = self.list(name).into_iter().flat_map(|list| list.split(','));
        texts.map(|text| text.parse().map_err(|error| self.fault(name, error))).collect()
    }

    pub(super) fn period(&self, name: &str) -> Result<Period, Error> {
        self.text(name)?.parse().map_err(|error| self.fault(name, error))
    }

    fn schedule(&self) -> Result<Schedule, Error> {
        let mut limits = self.periods("after")?;
        for (name, unit) in [("after-epochs", Unit::Epochs), ("after-batches", Unit::Updates)] {
            limits.push(Period { length: self.number(name, 0..=u64::MAX)?, unit });
        }
        // A second value is only the digits that Marian prints.
        let epoch = self.list("logical-epoch").first().unwrap_or(&"1e").parse::<Period>().ok();
        let epoch = epoch.filter(|epoch| epoch.length > 0).ok_or_else(|| {
            self.fault("logical-epoch", "give a length of training above 0, such as 1e, 10Ku or 1Gt")
        })?;
        Ok(Schedule {
            limits: limits.into_iter().map(|limit| limit.in_logical(epoch)).collect(),
            display: self.period("disp-freq")?,
            displays_first: self.number("disp-first", 0..=u64::MAX)?,
            save: self.period("save-freq")?,
            keeps_copies: !self.switch("overwrite")?,
            validate: self.period("valid-freq")?,
        })
    }

    fn validation(&self) -> Result<Validation, Error> {
        let script = self.path("valid-script-path")?;
        let mut metrics = Vec::new();
        for name in self.list("valid-metrics") {
            let metric = self.choose("valid-metrics", name, &METRICS.map(|metric| (metric.name, metric)))?;
            if metric.is_scripted() && script.is_none() {
                let fault = format!("{name} is the score of a script; give --valid-script-path, or use bleu");
                return Err(self.fault("valid-metrics", fault));
            }
            metrics.extend((!metrics.contains(&metric)).then_some(metric));
        }
        let tokenisers = Tokeniser::ALL.map(|tokeniser| (tokeniser.name(), Some(tokeniser)));
        let rules = [("first", StallRule::First), ("any", StallRule::Any), ("all", StallRule::All)];
        let arguments = self.list("valid-script-args").into_iter().map(String::from).collect();
        Ok(Validation {
            files: self.pairs("valid-sets")?,
            max_length: self.optional_number("valid-max-length", 2..=LONGEST_SENTENCE)?,
            metrics,
            tokeniser: self.choice("valid-tokenizer", &[&tokenisers[..], &[("auto", None)]].concat())?,
            search: self.search()?,
            output: self.path("valid-translation-output")?,
            script: Script { path: script.unwrap_or_default(), arguments },
            keeps_best: self.switch("keep-best")?,
            patience: self.number("early-stopping", 0..=u64::MAX)?,
            rule: self.choice("early-stopping-on", &rules)?,
            margins: self.numbers("early-stopping-epsilon", 0.0..f64::INFINITY)?,
            forgets_stalls: self.switch("valid-reset-stalled")?,
            forgets_all: self.switch("valid-reset-all")?,
        })
    }
}
