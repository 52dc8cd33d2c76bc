//! Validation, shared among the ranks. Its sums are integers, so the values do not depend on their count.

use std::sync::Arc;

use muster_collective::{Collective, Reduction};
use xxhash_rust::xxh3::Xxh3;

use super::metric::{METRICS, Measure, Metric};
use super::patience::Standings;
use super::trainer::Validation;
use crate::corpus::{Intake, LONGEST_SENTENCE, LengthLimit, Pairs, check_length};
use crate::decode::{Decoder, Member, Placed};
use crate::metrics::{Bleu, Chrf, Tokeniser};
use crate::model::Transformer;
use crate::vocab::Vocabulary;
use crate::{Change, Defect, Error, Note, Vocabularies};

/// Log-probabilities are summed in these units.
const FIXED_POINT: f64 = (1 << 24) as f64;

/// This rank's share of the validation set.
pub struct Validator<'a> {
    /// What the user should know of the set.
    pub notes: Vec<Note>,
    settings: &'a Validation,
    tokeniser: Tokeniser,
    hash: u64,
    pairs: Vec<[Vec<u32>; 2]>,
    references: Vec<String>,
}

pub struct Measured {
    /// For each metric; `None` where a script must give it.
    pub values: Vec<Option<f64>>,
    /// The lines of all ranks in the set's order, if any were made.
    pub translations: String,
}

impl<'a> Validator<'a> {
    /// Reads and checks the whole set, if there is one.
    pub fn open(
        settings: &'a Validation,
        vocabularies: &Vocabularies,
        collective: &dyn Collective,
    ) -> Result<Option<Self>, Error> {
        let Validation { files, max_length, .. } = settings;
        if files.is_empty() || settings.metrics.is_empty() {
            return Ok(None);
        }
        check_length(*max_length)?;
        let mut reader = Pairs::open(files, true)?;
        let lines = std::iter::from_fn(|| reader.next_whole().transpose()).collect::<Result<Vec<_>, _>>()?;
        if lines.is_empty() {
            return Err(Defect::NoValidationPairs.at(&files[0]));
        }
        let mut hash = Xxh3::new();
        for text in lines.iter().flatten() {
            hash.update(text.as_bytes());
            hash.update(b"\n");
        }
        let limit =
            LengthLimit { longest: max_length.unwrap_or(LONGEST_SENTENCE), crops: max_length.is_some() };
        let mut intake = Intake::new(vocabularies, files, limit, 0);
        let pairs = intake.admit(&lines).into_iter().map(|pair| pair.sides).collect();
        intake.check_lengths()?;
        intake.check_coverage()?;
        let references = Vec::from_iter(lines.into_iter().map(|[_, target]| target));
        let by_script = || Tokeniser::for_references(references.iter().map(String::as_str));
        let tokeniser = settings.tokeniser.unwrap_or_else(by_script);
        let mut own =
            Self { notes: intake.notes(), settings, tokeniser, hash: hash.digest(), pairs, references };
        if let Some(metric) = settings.metrics.iter().find(|metric| own.is_blind(metric.measure)) {
            return Err(Defect::TooShortForBleu(metric.name).at(&files[files.len() - 1]));
        }
        let hashes = collective.gather(own.hash);
        if let Some(rank) = hashes.iter().position(|&hash| hash != hashes[0]) {
            return Err(Defect::OtherOnRank { what: Change::ValidationSet, rank }.at(&files[0]));
        }
        own.pairs = own.pairs.into_iter().skip(collective.rank()).step_by(collective.size()).collect();
        own.references =
            own.references.into_iter().skip(collective.rank()).step_by(collective.size()).collect();
        Ok(Some(own))
    }

    /// Whether it would always be 0, and so stop training as stalled and keep its first model as the best.
    fn is_blind(&self, measure: Measure) -> bool {
        let scores_itself = |reference: &String| {
            let mut bleu = Bleu::default();
            bleu.add(self.tokeniser, reference, reference);
            bleu.score() > 0.0
        };
        match measure {
            Measure::Bleu => !self.references.iter().any(scores_itself),
            Measure::SegmentedBleu => self.pairs.iter().all(|[_, target]| target.len() <= 4),
            _ => false,
        }
    }

    /// What BLEU counts, if it is among the metrics.
    pub fn tokeniser_name(&self) -> Option<&'static str> {
        let has_bleu = self.settings.metrics.iter().any(|metric| metric.measure == Measure::Bleu);
        has_bleu.then(|| self.tokeniser.name())
    }

    /// Starts `standings` afresh if they are of another set or tokeniser, and says whether any were lost.
    pub fn adopt(&self, standings: &mut Standings) -> bool {
        let mut loses = standings.set != self.hash && standings.update.is_some();
        if standings.set != self.hash {
            *standings = Standings { set: self.hash, ..Standings::default() };
        }
        if self.tokeniser_name().is_some() && self.tokeniser != standings.tokeniser {
            standings.tokeniser = self.tokeniser;
            for metric in METRICS.iter().filter(|metric| metric.measure == Measure::Bleu) {
                loses |= standings.metrics.remove(metric.name).is_some();
            }
        }
        loses
    }

    /// Computes the metrics. All ranks call it together, and get the same.
    pub fn measure(
        &self,
        model: &Arc<Transformer>,
        weights: &dyn Placed,
        target: &Vocabulary,
        collective: &dyn Collective,
    ) -> Result<Measured, Error> {
        let Validation { metrics, search, output, .. } = self.settings;
        let longest = self.pairs.iter().flatten().map(Vec::len).max().unwrap_or(1);
        let mut decoder =
            Decoder::new(vec![Member { model, weights, factor: 1.0 }], target, *search, longest, longest)?;
        let mut losses = [0; 3];
        if metrics.iter().any(|metric| metric.is_loss()) {
            // The cap keeps the sum from overflowing; a NaN takes it too, and so is never the best.
            let fixed = |score: f64| ((-score).min(1e6) * FIXED_POINT).round() as i64;
            let loss = decoder.score(&self.pairs)?.into_iter().map(fixed).sum();
            losses =
                [loss, self.pairs.len() as i64, self.pairs.iter().map(|[_, ids]| ids.len() as i64).sum()];
        }
        let [mut bleu, mut segmented] = [Bleu::default(), Bleu::default()];
        let mut chrf = Chrf::default();
        let mut own = Vec::new();
        let needs_text = |metric: &Metric| !metric.is_loss() && metric.measure != Measure::ScriptOnModel;
        if output.is_some() || metrics.iter().any(needs_text) {
            let sources = Vec::from_iter(self.pairs.iter().map(|[source, _]| &source[..]));
            let beams = decoder.translate(&sources, |at| self.pairs[at][1].len())?;
            for ((beam, [_, ids]), reference) in beams.iter().zip(&self.pairs).zip(&self.references) {
                let words = beam.first().map_or(&[][..], |best| &best.words);
                let text = target.decode(words);
                bleu.add(self.tokeniser, &text, reference);
                chrf.add(&text, reference);
                segmented.add_segmented(&target.pieces(words), &target.pieces(&ids[..ids.len() - 1]));
                own.push(text + "\n");
            }
        }
        for sums in [&mut losses[..], &mut bleu.0, &mut segmented.0, &mut chrf.0] {
            collective.all_reduce(Reduction::Sum, sums);
        }
        let [fixed, pairs, labels] = losses.map(|sum| sum as f64);
        let loss = fixed / FIXED_POINT;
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
        Ok(Measured { values: metrics.iter().map(value).collect(), translations })
    }
}
