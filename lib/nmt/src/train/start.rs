//! Chooses what training starts from: a checkpoint, a model's weights, or the seed.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

use super::checkpoint::{Record, State, Tally};
use super::{Settings, Standings};
use crate::corpus::{Corpus, Identity, Place};
use crate::model::{Architecture, ModelFile, Transformer};
use crate::options::Options;
use crate::opus::Package;
use crate::{Error, Vocabularies};

/// What a start depends on.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Start<'a> {
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub vocabularies: &'a Vocabularies,
    pub model: &'a Path,
    pub checkpoint: &'a Path,
}

/// Where the weights came from.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Origin {
    Seed,
    Model(PathBuf),
    Checkpoint,
}

/// A start that has been chosen and checked, as far as that can be done before the corpus is read.
pub struct Chosen {
    state: State,
    /// Where the weights came from.
    pub origin: Origin,
}

const UNKNOWN_CORPUS: Identity =
    Identity { texts: [0; 2], vocabularies: [0; 2], punctuation: None, longest: 0, crops: false };
/// They differ between the ends of the gradient pipe, which are one run, or do not bear on training.
const NOT_OF_THE_RUN: [&str; 4] = ["write-gradient", "apply-gradient", "log", "valid-log"];
/// The hashes in checkpoints of version 1 leave these out too.
const NOT_IN_VERSION_1: [&str; 2] = ["logical-epoch", "normalize-gradient"];

impl Chosen {
    /// What a checkpoint was trained on.
    pub fn earlier_corpus(&self) -> Option<Identity> {
        (self.origin == Origin::Checkpoint).then_some(self.state.record.corpus)
    }
}

impl Start<'_> {
    /// Reads or makes the weights. What the user should know goes to `note`.
    pub fn choose(self, note: impl Fn(String)) -> Result<Chosen, Error> {
        let restarted_by = self.options.switch("restart")?.then(|| self.command_hash(&[]));
        if self.checkpoint.exists() {
            match (State::read(self.checkpoint), restarted_by) {
                (Ok(state), None) => return self.resume(state),
                (Err(Error::File { path, fault }), None) => {
                    return Err(Error::File {
                        path,
                        fault: format!("{fault}. Or add --restart to start afresh"),
                    });
                }
                (Err(error), None) => return Err(error),
                (Ok(state), _) if self.has_restarted(&state.record) => return self.resume(state),
                _ => {}
            }
        }
        let seed = self.settings.seed.unwrap_or_else(|| {
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(1, |time| time.as_micros() as u64)
        });
        let (model, values, longest_target, origin) = if restarted_by.is_none() && self.model.exists() {
            note(format!(
                "{} has no checkpoint, so training goes on from its weights alone; --restart starts afresh",
                self.model.display()
            ));
            let ModelFile { model, values, vocabularies, longest_target } = self.read_model(self.model)?;
            self.refuse_contradiction(&model, self.model)?;
            if let Some(foreign) = vocabularies.and_then(|known| self.vocabularies.first_foreign(known)) {
                return Err(changed(self.model, &format!("the vocabulary {}", foreign.display())));
            }
            (model, values, longest_target, Origin::Model(self.model.to_owned()))
        } else if let Some(path) = self.options.path("pretrained-model")? {
            let path = Package::find(&path)?.model;
            let ModelFile { model, values, longest_target, .. } = self.read_pretrained(&path, note)?;
            (model, values, longest_target, Origin::Model(path))
        } else {
            let model = self.new_model()?;
            let values = model.layout().initial_values(seed);
            (model, values, 0, Origin::Seed)
        };
        let record = Record {
            clock: Default::default(),
            seed,
            shuffles: self.settings.shuffles,
            corpus: UNKNOWN_CORPUS,
            longest_target,
            normalises_gradient: Some(self.settings.normalises_gradient),
            unshown: Tally::default(),
            shown: Tally::default(),
            standings: Standings::default(),
            restarted_by,
        };
        Ok(Chosen { state: State { model, record, buffers: [Some(values), None, None, None] }, origin })
    }

    fn command_hash(self, left_out: &[&str]) -> u64 {
        let config = self.options.to_yaml(false);
        let counts = |line: &&str| {
            line.split_once(':')
                .is_some_and(|(key, _)| !NOT_OF_THE_RUN.contains(&key) && !left_out.contains(&key))
        };
        xxh3_64(String::from_iter(config.lines().filter(counts)).as_bytes())
    }

    /// Whether this same command began the run of `record`, and was stopped.
    fn has_restarted(self, record: &Record) -> bool {
        let left_out: &[&str] = if record.normalises_gradient.is_none() { &NOT_IN_VERSION_1 } else { &[] };
        record.restarted_by == Some(self.command_hash(left_out))
    }

    fn read_pretrained(self, path: &Path, note: impl Fn(String)) -> Result<ModelFile, Error> {
        let file = self.read_model(path)?;
        // A preset or a config also serves other runs, but a flag was meant for this one.
        let contradictions = file.model.architecture().contradictions(self.options);
        let fact = |(key, value): &(&str, String)| {
            format!("{} supplies the architecture, so {key} is {value:?}", path.display())
        };
        if let Some(flagged) = contradictions.iter().find(|(key, _)| self.options.is_flag(key)) {
            return Err(self.options.fault(flagged.0, format!("{}; leave the flag out", fact(flagged))));
        }
        contradictions.iter().map(fact).for_each(note);
        match file.vocabularies.and_then(|known| self.vocabularies.first_foreign(known)) {
            Some(foreign) if !self.options.switch("other-vocabs")? => {
                let cure =
                    "check --vocabs and their order, or add --other-vocabs to give its ids new meanings";
                Err(Error::file(
                    foreign,
                    format!("{} was trained with another vocabulary; {cure}", path.display()),
                ))
            }
            _ => Ok(file),
        }
    }

    fn new_model(self) -> Result<Transformer, Error> {
        let architecture =
            Architecture { words: self.vocabularies.sizes(), ..Architecture::from_options(self.options)? };
        let [source, target] = architecture.words;
        if architecture.ties_source && source != target {
            let key = if self.options.switch("tied-embeddings-all")? {
                "tied-embeddings-all"
            } else {
                "tied-embeddings-src"
            };
            return Err(self.options.fault(
                key,
                format!(
                    "the vocabularies have {source} and {target} words; give both sides one joint vocabulary"
                ),
            ));
        }
        let model = Transformer::new(architecture);
        // Weights, their two packed copies, a gradient and Adam's moments.
        let (parameters, needed) =
            (model.layout().parameters(), 6 * size_of::<f32>() * model.layout().length());
        match installed_memory() {
            Some(installed) if needed > installed => {
                let [needed, installed] = [needed, installed].map(|bytes| bytes >> 30);
                let fault = format!(
                    "{parameters} parameters need {needed} GiB to train, and this machine has {installed}; make the model smaller"
                );
                Err(self.options.fault("dim-emb", fault))
            }
            _ => Ok(model),
        }
    }

    fn read_model(self, path: &Path) -> Result<ModelFile, Error> {
        let file = ModelFile::read(path, self.options)?;
        self.vocabularies.check_sizes(file.model.architecture().words, path)?;
        Ok(file)
    }

    fn refuse_contradiction(self, model: &Transformer, path: &Path) -> Result<(), Error> {
        match model.architecture().contradictions(self.options).first() {
            Some((key, value)) if self.options.path("pretrained-model")?.is_none() => {
                Err(changed(path, &format!("--{key}, which was {value:?},")))
            }
            _ => Ok(()),
        }
    }

    fn resume(self, mut state: State) -> Result<Chosen, Error> {
        self.refuse_contradiction(&state.model, self.checkpoint)?;
        let record = &mut state.record;
        let now = Identity { vocabularies: self.vocabularies.fingerprints(), ..record.corpus };
        let changes = [
            self.settings.recipe.difference(self.vocabularies, &record.corpus, &now),
            self.settings
                .seed
                .is_some_and(|seed| seed != record.seed)
                .then(|| format!("--seed, which was {},", record.seed)),
            (self.settings.shuffles != record.shuffles).then(|| "--shuffle".to_owned()),
            (self.settings.adam.is_some() != state.buffers[1].is_some()).then(|| "--optimizer".to_owned()),
            record
                .normalises_gradient
                .is_some_and(|normalised| normalised != self.settings.normalises_gradient)
                .then(|| "--normalize-gradient".to_owned()),
        ];
        if let Some(what) = changes.into_iter().flatten().next() {
            return Err(changed(self.checkpoint, &what));
        }
        if self.options.switch("valid-reset-all")? {
            record.standings = Standings::default();
        } else if self.options.switch("valid-reset-stalled")? {
            record.standings.forget_stalls();
        }
        Ok(Chosen { state, origin: Origin::Checkpoint })
    }

    /// Binds a start to its corpus, which must be the checkpoint's if it is one. A new corpus is checked.
    pub fn with_corpus(self, chosen: Chosen, corpus: &Corpus) -> Result<State, Error> {
        let (recipe, earlier) = (&self.settings.recipe, chosen.earlier_corpus());
        let mut state = chosen.state;
        let record = &mut state.record;
        if let Some(what) =
            earlier.and_then(|earlier| recipe.difference(self.vocabularies, &earlier, corpus.identity()))
        {
            if !self.options.switch("no-restore-corpus")? {
                let cure = "restore it, or add --restart to start afresh, or --no-restore-corpus to go on with the new pairs";
                return Err(Error::file(
                    self.checkpoint,
                    format!("{what} has changed since this was written; {cure}"),
                ));
            }
            record.clock.place = Place { pairs: 0, ..record.clock.place };
        }
        if earlier.as_ref() != Some(corpus.identity()) {
            corpus.census().check(recipe, self.vocabularies)?;
        }
        record.corpus = *corpus.identity();
        record.longest_target = record.longest_target.max(corpus.census().longest[1]);
        Ok(state)
    }
}

fn changed(path: &Path, what: &str) -> Error {
    Error::file(
        path,
        format!(
            "{what} has changed since this was written; restore it, or add --restart to start afresh, or give --model another path"
        ),
    )
}

fn installed_memory() -> Option<usize> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    Some(table.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}
