//! Validation, shared among the ranks. Its sums are integers, so the values do not depend on their count.

use std::path::{Path, PathBuf};

use muster_collective::{Collective, Reduction};
use xxhash_rust::xxh3::Xxh3;

use super::metric::{METRICS, Measure, Metric};
use super::patience::{Rule, Standings};
use crate::corpus::{Intake, LONGEST_SENTENCE, LengthLimit, Pairs};
use crate::decode::{Search, Translator};
use crate::metrics::{Bleu, Chrf, Tokeniser};
use crate::model::{Placed, Transformer};
use crate::options::Options;
use crate::{Error, Vocabularies};

/// Log-probabilities are summed in these units.
const FIXED_POINT: f64 = (1 << 24) as f64;

/// This rank's share of the validation set, and what to do with it.
pub struct Validation {
    /// In the order given.
    pub metrics: Vec<Metric>,
    /// What the user should know of the set.
    pub notes: Vec<String>,
    tokeniser: Tokeniser,
    margins: Vec<f64>,
    patience: u64,
    rule: Rule,
    search: Search,
    translates: bool,
    hash: u64,
    pairs: Vec<[Vec<u32>; 2]>,
    references: Vec<String>,
}

/// What a validation measured.
pub struct Measured {
    /// For each metric; `None` where a script must give it.
    pub values: Vec<Option<f64>>,
    /// All ranks' translations in the set's order, if any were made.
    pub translations: Vec<String>,
}

impl Validation {
    /// Reads the set, if the options name one.
    pub fn from_options(
        options: &Options,
        vocabularies: &Vocabularies,
        collective: &dyn Collective,
    ) -> Result<Option<Self>, Error> {
        let choices = METRICS.map(|metric| (metric.name, metric));
        let mut metrics = Vec::new();
        for name in options.list("valid-metrics") {
            let metric = options.choose("valid-metrics", name, &choices)?;
            if metric.is_scripted() && options.path("valid-script-path")?.is_none() {
                return Err(options.fault(
                    "valid-metrics",
                    format!("{name} is the score of a script; give --valid-script-path, or use bleu"),
                ));
            }
            metrics.extend((!metrics.contains(&metric)).then_some(metric));
        }
        let longest = options.optional_number("valid-max-length", 2..=LONGEST_SENTENCE)?;
        let limit = LengthLimit {
            longest: longest.unwrap_or(LONGEST_SENTENCE),
            crops: longest.is_some(),
            option: "valid-max-length",
        };
        let tokenisers = Tokeniser::ALL.map(|tokeniser| (tokeniser.name(), Some(tokeniser)));
        let tokeniser = options.choice("valid-tokenizer", &[&tokenisers[..], &[("auto", None)]].concat())?;
        let mut validation = Self {
            translates: options.path("valid-translation-output")?.is_some()
                || metrics.iter().any(|metric| !metric.is_loss() && metric.measure != Measure::ScriptOnModel),
            metrics,
            notes: Vec::new(),
            tokeniser: Tokeniser::default(),
            margins: options.numbers("early-stopping-epsilon", 0.0..f64::INFINITY)?,
            patience: options.number("early-stopping", 0..=u64::MAX)?,
            rule: options.choice(
                "early-stopping-on",
                &[("first", Rule::First), ("any", Rule::Any), ("all", Rule::All)],
            )?,
            search: Search::from_options(options)?,
            hash: 0,
            pairs: Vec::new(),
            references: Vec::new(),
        };
        let files = Pairs::named_in(options, "valid-sets")?;
        if files.is_empty() || validation.metrics.is_empty() {
            return Ok(None);
        }
        validation.read(&files, vocabularies, limit)?;
        validation.tokeniser = tokeniser
            .unwrap_or_else(|| Tokeniser::for_references(validation.references.iter().map(String::as_str)));
        validation.refuse_blind_bleu(&files[files.len() - 1])?;
        if let Some(rank) =
            collective.gather(validation.hash).iter().position(|&hash| hash != validation.hash)
        {
            return Err(Error::file(
                &files[0],
                format!(
                    "the validation set is not the same on ranks {} and {rank}; give all the same",
                    collective.rank()
                ),
            ));
        }
        let ranks = (collective.rank(), collective.size());
        validation.pairs = validation.pairs.into_iter().skip(ranks.0).step_by(ranks.1).collect();
        validation.references = validation.references.into_iter().skip(ranks.0).step_by(ranks.1).collect();
        Ok(Some(validation))
    }

    /// Reads and checks the whole set.
    fn read(
        &mut self,
        files: &[PathBuf],
        vocabularies: &Vocabularies,
        limit: LengthLimit,
    ) -> Result<(), Error> {
        let mut pairs = Pairs::open(files)?;
        let lines = std::iter::from_fn(|| pairs.next_whole().transpose()).collect::<Result<Vec<_>, _>>()?;
        if lines.is_empty() {
            return Err(Error::file(&files[0], "it is empty; give --valid-sets some pairs"));
        }
        let mut hash = Xxh3::new();
        for text in lines.iter().flatten() {
            hash.update(text);
            hash.update(b"\n");
        }
        self.hash = hash.digest();
        let mut intake = Intake::new(vocabularies, files, limit, 0);
        self.pairs = intake.admit(&lines).into_iter().map(|pair| pair.sides).collect();
        intake.check_lines()?;
        intake.check_coverage()?;
        self.notes = intake.notes();
        self.references =
            lines.iter().map(|[_, target]| String::from_utf8_lossy(target).into_owned()).collect();
        Ok(())
    }

    /// Such a metric would stop training as stalled, and keep its first model as the best.
    fn refuse_blind_bleu(&self, file: &Path) -> Result<(), Error> {
        let scores_itself = |reference: &String| {
            let mut bleu = Bleu::default();
            bleu.add(self.tokeniser, reference, reference);
            bleu.score() > 0.0
        };
        let is_blind = |metric: &&Metric| match metric.measure {
            Measure::Bleu => !self.references.iter().any(scores_itself),
            Measure::SegmentedBleu => self.pairs.iter().all(|[_, target]| target.len() <= 4),
            _ => false,
        };
        self.metrics.iter().find(is_blind).map_or(Ok(()), |metric| {
            let fault = format!(
                "no reference has four tokens, so {} would be 0 even for perfect translations; use --valid-metrics chrf",
                metric.name
            );
            Err(Error::file(file, fault))
        })
    }

    /// What BLEU counts, if it is among the metrics.
    pub fn tokeniser(&self) -> Option<Tokeniser> {
        self.metrics.iter().any(|metric| metric.measure == Measure::Bleu).then_some(self.tokeniser)
    }

    /// Starts `standings` afresh if they are of another set or tokeniser, and says whether any were lost.
    pub fn adopt(&self, standings: &mut Standings) -> bool {
        let mut loses = standings.set != self.hash && standings.update.is_some();
        if standings.set != self.hash {
            *standings = Standings { set: self.hash, ..Standings::default() };
        }
        if let Some(tokeniser) = self.tokeniser().filter(|&tokeniser| tokeniser != standings.tokeniser) {
            standings.tokeniser = tokeniser;
            for metric in METRICS.iter().filter(|metric| metric.measure == Measure::Bleu) {
                loses |= standings.metrics.remove(metric.name).is_some();
            }
        }
        loses
    }

    /// Computes the metrics. All ranks call it together, and get the same.
    pub fn measure<'a>(
        &self,
        model: &'a Transformer,
        weights: impl Into<Placed<'a>>,
        vocabularies: &Vocabularies,
        collective: &dyn Collective,
    ) -> Measured {
        let longest = self.pairs.iter().flatten().map(Vec::len).max().unwrap_or(1);
        let mut translator =
            Translator::new(model, weights, &vocabularies.sides[1], self.search, longest, longest);
        let mut losses = [0; 3];
        if self.metrics.iter().any(|metric| metric.is_loss()) {
            for (score, [_, target]) in translator.score(&self.pairs).into_iter().zip(&self.pairs) {
                // The cap keeps the sum from overflowing; a NaN takes it too, and so is never the best.
                let loss = (-score).min(1e6);
                losses = [
                    losses[0] + (loss * FIXED_POINT).round() as i64,
                    losses[1] + 1,
                    losses[2] + target.len() as i64,
                ];
            }
        }
        let (mut bleu, mut segmented, mut chrf, mut own) =
            (Bleu::default(), Bleu::default(), Chrf::default(), Vec::new());
        if self.translates {
            let (sources, target) =
                (Vec::from_iter(self.pairs.iter().map(|[source, _]| &source[..])), &vocabularies.sides[1]);
            let beams = translator.translate(&sources, |at| self.pairs[at][1].len());
            for ((beam, [_, ids]), reference) in beams.iter().zip(&self.pairs).zip(&self.references) {
                let words = beam.first().map_or(&[][..], |best| &best.words);
                let text = target.decode(words);
                bleu.add(self.tokeniser, &text, reference);
                chrf.add(&text, reference);
                segmented.add_segmented(&target.pieces(words), &target.pieces(&ids[..ids.len() - 1]));
                own.push(text);
            }
        }
        for sums in [&mut losses[..], &mut bleu.0, &mut segmented.0, &mut chrf.0] {
            collective.all_reduce(Reduction::Sum, sums);
        }
        let (loss, pairs, labels) = (losses[0] as f64 / FIXED_POINT, losses[1] as f64, losses[2] as f64);
        let value = |metric: &Metric| match metric.measure {
            Measure::LossPerPair => Some(loss / pairs),
            Measure::LossPerLabel => Some(loss / labels),
            Measure::TotalLoss => Some(loss),
            Measure::Perplexity => Some(libm::exp(loss / labels).min(f64::MAX)),
            Measure::Bleu => Some(bleu.score()),
            Measure::SegmentedBleu => Some(segmented.score()),
            Measure::Chrf => Some(chrf.score()),
            Measure::ScriptOnTranslations | Measure::ScriptOnModel => None,
        };
        let mut shares: Vec<_> = collective.gather(own).into_iter().map(Vec::into_iter).collect();
        let translations = (0..shares.len()).cycle().map_while(|rank| shares[rank].next()).collect();
        Measured { values: self.metrics.iter().map(value).collect(), translations }
    }

    /// Enters the metrics' `values` at `update`, and returns those that are the best so far.
    pub fn enter(
        &self,
        standings: &mut Standings,
        values: &[f64],
        update: u64,
        is_scheduled: bool,
    ) -> Vec<Metric> {
        standings.update = Some(update);
        let margins = self
            .margins
            .iter()
            .copied()
            .chain(std::iter::repeat(self.margins.last().copied().unwrap_or(0.0)));
        let entries = self.metrics.iter().zip(values).zip(margins);
        entries
            .filter(|&((&metric, &value), margin)| standings.enter(metric, value, margin, is_scheduled))
            .map(|((&metric, _), _)| metric)
            .collect()
    }

    /// For how many validations the metrics have stalled.
    pub fn stalled(&self, standings: &Standings) -> u64 {
        standings.stalled(&self.metrics, self.rule)
    }

    /// Whether training must stop early.
    pub fn is_out_of_patience(&self, standings: &Standings) -> bool {
        self.patience > 0 && self.stalled(standings) >= self.patience
    }
}
