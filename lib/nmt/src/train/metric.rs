//! What validation can measure, under Marian's names.

/// What is measured.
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

pub const METRICS: [Metric; 11] = [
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
    pub(crate) fn is_loss(self) -> bool {
        use Measure::*;
        matches!(self.measure, LossPerPair | LossPerLabel | TotalLoss | Perplexity)
    }

    /// Whether the user's script gives its value.
    pub(crate) fn is_scripted(self) -> bool {
        matches!(self.measure, Measure::ScriptOnTranslations | Measure::ScriptOnModel)
    }
}
