//! Validation, shared among the ranks. Its sums are integers, so the values do not depend on their count.

use muster_collective::{Collective, Reduction};
use xxhash_rust::xxh3::Xxh3;

use super::patience::{Rule, Standings};
use crate::corpus::{LONGEST_SENTENCE, Pairs};
use crate::decode::{Search, Translator};
use crate::metrics::{Bleu, Chrf};
use crate::model::{Placed, Transformer};
use crate::options::Options;
use crate::{Error, Vocabularies};

/// Log-probabilities are summed in these units.
const FIXED_POINT: f64 = (1 << 24) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Measure {
    LossPerPair,
    LossPerLabel,
    TotalLoss,
    Perplexity,
    Bleu,
    SegmentedBleu,
    Chrf,
    /// The user's script, on a file of translations.
    ScriptOnTranslations,
    /// The user's script, on a model file.
    ScriptOnModel,
}

/// A measure under one of Marian's names for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Metric {
    pub name: &'static str,
    pub measure: Measure,
}

pub(super) const METRICS: [Metric; 11] = [
    Metric { name: "cross-entropy", measure: Measure::LossPerPair },
    Metric { name: "ce-mean", measure: Measure::LossPerPair },
    Metric { name: "ce-mean-words", measure: Measure::LossPerLabel },
    Metric { name: "ce-sum", measure: Measure::TotalLoss },
    Metric { name: "perplexity", measure: Measure::Perplexity },
    Metric { name: "bleu", measure: Measure::Bleu },
    Metric { name: "bleu-detok", measure: Measure::Bleu },
    Metric { name: "bleu-segmented", measure: Measure::SegmentedBleu },
    Metric { name: "chrf", measure: Measure::Chrf },
    Metric { name: "translation", measure: Measure::ScriptOnTranslations },
    Metric { name: "valid-script", measure: Measure::ScriptOnModel },
];

impl Metric {
    /// Whether lower is better.
    pub fn is_loss(self) -> bool {
        matches!(
            self.measure,
            Measure::LossPerPair | Measure::LossPerLabel | Measure::TotalLoss | Measure::Perplexity
        )
    }

    /// Whether the user's script gives its value.
    pub fn is_scripted(self) -> bool {
        matches!(self.measure, Measure::ScriptOnTranslations | Measure::ScriptOnModel)
    }
}

/// This rank's share of the validation set, and what to do with it.
pub struct Validation {
    /// In the order given.
    pub metrics: Vec<Metric>,
    /// Pairs that were cut to `valid-max-length`, over all ranks.
    pub cut: i64,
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
        let longest = options.number("valid-max-length", 2..=LONGEST_SENTENCE)?;
        let mut validation = Self {
            translates: options.path("valid-translation-output")?.is_some()
                || metrics.iter().any(|metric| !metric.is_loss() && metric.measure != Measure::ScriptOnModel),
            metrics,
            cut: 0,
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
        let (mut pairs, mut hash, mut count) = (Pairs::open(&files)?, Xxh3::new(), 0);
        while let Some(texts) = pairs.next_text()? {
            texts.iter().for_each(|text| hash.update(format!("{text}\n").as_bytes()));
            if count % collective.size() == collective.rank() {
                let [(source, source_is_cut), (target, target_is_cut)] =
                    [0, 1].map(|side| vocabularies.encode(side, &texts[side], longest));
                let [_, reference] = texts;
                validation.cut += i64::from(source_is_cut || target_is_cut);
                validation.pairs.push([source, target]);
                validation.references.push(reference);
            }
            count += 1;
        }
        validation.hash = hash.digest();
        if count == 0 {
            return Err(Error::file(&files[0], "it is empty; give --valid-sets some pairs"));
        }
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
        validation.cut = collective.reduce(Reduction::Sum, validation.cut);
        Ok(Some(validation))
    }

    /// Starts `standings` afresh if they are of another set, and says whether any were lost.
    pub fn adopt(&self, standings: &mut Standings) -> bool {
        let loses = standings.set != self.hash && standings.update.is_some();
        if standings.set != self.hash {
            *standings = Standings { set: self.hash, ..Standings::default() };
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
        let mut translator = Translator::new(model, weights, &vocabularies.sides[1], self.search, longest);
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
            for ((best, [_, ids]), reference) in
                translator.translate(&sources).iter().zip(&self.pairs).zip(&self.references)
            {
                let text = target.decode(&best[0].words);
                bleu.add(&text, reference);
                chrf.add(&text, reference);
                segmented
                    .add_segmented(&target.pieces(&best[0].words), &target.pieces(&ids[..ids.len() - 1]));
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
