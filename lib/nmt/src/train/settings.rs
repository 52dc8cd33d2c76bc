//! The options of training, checked once.

use super::clock::{LearningRate, Period, Unit};
use crate::Error;
use crate::corpus::{BatchSize, LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE, Pairs, Recipe};
use crate::model::Dropout;
use crate::options::Options;

/// Adam's constants.
#[derive(Clone, Copy, Debug)]
pub(super) struct AdamSettings {
    pub betas: [f64; 2],
    pub epsilon: f64,
    pub decay: f64,
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The corpus.
    pub recipe: Recipe,
    /// The batch of all ranks.
    pub batch_size: BatchSize,
    /// `None` takes the clock's, or the checkpoint's.
    pub seed: Option<u64>,
    /// The learning rate.
    pub rate: LearningRate,
    /// When things happen.
    pub schedule: Schedule,
    pub(super) shuffles: bool,
    /// `None` is plain gradient descent.
    pub(super) adam: Option<AdamSettings>,
    pub(super) clip_norm: f64,
    /// Whether the gradient is the mean over a batch's labels, or else their sum.
    pub(super) normalises_gradient: bool,
    pub(super) label_smoothing: f32,
    pub(super) averaging: f32,
    pub(super) dropout: Dropout,
}

/// When things happen.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Training ends with the first of these.
    pub limits: Vec<Period>,
    /// A line is printed this often.
    pub display: Period,
    /// And for so many first updates.
    pub displays_first: u64,
    /// The checkpoint and the model are written this often.
    pub save: Period,
    /// The model is validated this often.
    pub validate: Period,
}

impl Settings {
    /// Reads them for a job of `ranks`.
    pub fn from_options(options: &Options, ranks: usize) -> Result<Self, Error> {
        let files = Pairs::named_in(options, "train-sets")?;
        if files.is_empty() {
            return Err(options.fault("train-sets", "it is missing; give the source's and the target's text"));
        }
        let share = |name| options.number(name, 0.0..1.0);
        let is_adam = options.choice("optimizer", &[("adam", true), ("sgd", false)])?;
        let longest = options.optional_number("max-length", 2..=LONGEST_SENTENCE)?;
        Ok(Self {
            recipe: Recipe {
                files,
                longest: longest.unwrap_or(LONGEST_USUAL_SENTENCE),
                is_limit_given: longest.is_some(),
                crops: options.switch("max-length-crop")?,
            },
            batch_size: batch_size(options, ranks)?,
            seed: Some(options.number("seed", 0..=u64::MAX)?).filter(|&seed| seed != 0),
            rate: learning_rate(options)?,
            schedule: schedule(options)?,
            shuffles: options.choice("shuffle", &[("data", true), ("none", false)])?
                && !options.switch("no-shuffle")?,
            adam: is_adam.then(|| adam(options)).transpose()?,
            clip_norm: options.number("clip-norm", 0.0..f64::INFINITY)?,
            normalises_gradient: options.switch("normalize-gradient")?,
            label_smoothing: share("label-smoothing")?,
            averaging: averaging(options)?,
            dropout: Dropout {
                steps: share("transformer-dropout")?,
                attention: share("transformer-dropout-attention")?,
                feed_forward: share("transformer-dropout-ffn")?,
                words: [share("dropout-src")?, share("dropout-trg")?],
            },
        })
    }
}

fn averaging(options: &Options) -> Result<f32, Error> {
    // Older configs have it as a switch.
    match options.switch("exponential-smoothing") {
        Ok(is_on) if options.text("exponential-smoothing")? != "1" => Ok(if is_on { 1e-4 } else { 0.0 }),
        _ => options.number("exponential-smoothing", 0.0..=1.0),
    }
}

fn batch_size(options: &Options, ranks: usize) -> Result<BatchSize, Error> {
    let count = |name, least| options.number(name, least..=1u64 << 32);
    let delay: f64 = options.number("optimizer-delay", 0.001..=1e6)?;
    let of_all = |each: u64| (each as f64 * delay * ranks as f64).round() as u64;
    Ok(match (count("global-batch-words", 0)?, count("mini-batch-words", 0)?) {
        (0, _) if options.switch("mini-batch-fit")? => {
            let fault = "Marian would size batches to fill its workspace, and Muster needs none; give the target \
                         tokens of an update, such as --global-batch-words 25000, or leave it out";
            return Err(options.fault("mini-batch-fit", fault));
        }
        (0, 0) => BatchSize::Pairs(of_all(count("mini-batch", 1)?)),
        (0, words) => BatchSize::SourceTokens(of_all(words)),
        (words, _) => BatchSize::TargetTokens(words),
    })
}

fn adam(options: &Options) -> Result<AdamSettings, Error> {
    let (given, mut values) = (options.numbers("optimizer-params", 0.0..1.0)?, [0.9, 0.999, 1e-8, 0.0]);
    values.iter_mut().zip(&given).for_each(|(value, given)| *value = *given);
    if given.len() > values.len() || values[2] < 1e-30 {
        return Err(options.fault(
            "optimizer-params",
            "give at most beta1, beta2, an epsilon above 0, and the weight decay",
        ));
    }
    Ok(AdamSettings { betas: [values[0], values[1]], epsilon: values[2], decay: values[3] })
}

fn periods(options: &Options, name: &str) -> Result<Vec<Period>, Error> {
    let texts = options.list(name).into_iter().flat_map(|list| list.split(','));
    texts.map(|text| text.parse().map_err(|fault: String| options.fault(name, fault))).collect()
}

fn period(options: &Options, name: &str) -> Result<Period, Error> {
    options.text(name)?.parse().map_err(|fault: String| options.fault(name, fault))
}

fn learning_rate(options: &Options) -> Result<LearningRate, Error> {
    let never = Period { length: 0, unit: Unit::Updates };
    let (decay, decay_start) = match periods(options, "lr-decay-inv-sqrt")?[..] {
        [] => (never, never),
        [decay] => (decay, decay),
        [decay, start] if decay.unit == start.unit => (decay, start),
        _ => return Err(options.fault("lr-decay-inv-sqrt", "give one length, or two in the same unit")),
    };
    let warm_up = period(options, "lr-warmup")?;
    if warm_up.unit == Unit::Epochs && warm_up.length > 0 {
        return Err(options.fault(
            "lr-warmup",
            "the rate would stand still for whole epochs; count in updates (u) or labels (t)",
        ));
    }
    let rate = |name| options.number(name, 0.0..f64::INFINITY);
    Ok(LearningRate {
        first: rate("lr-warmup-start-rate")?,
        peak: rate("learn-rate")?,
        warm_up,
        decay,
        decay_start,
    })
}

fn schedule(options: &Options) -> Result<Schedule, Error> {
    let mut limits = periods(options, "after")?;
    for (name, unit) in [("after-epochs", Unit::Epochs), ("after-batches", Unit::Updates)] {
        limits.push(Period { length: options.number(name, 0..=u64::MAX)?, unit });
    }
    // A second value is only the digits that Marian prints.
    let epoch = options.list("logical-epoch").first().unwrap_or(&"1e").parse::<Period>().ok();
    let epoch = epoch.filter(|epoch| epoch.length > 0).ok_or_else(|| {
        options.fault("logical-epoch", "give a length of training above 0, such as 1e, 10Ku or 1Gt")
    })?;
    Ok(Schedule {
        limits: limits.into_iter().map(|limit| limit.in_logical(epoch)).collect(),
        display: period(options, "disp-freq")?,
        displays_first: options.number("disp-first", 0..=u64::MAX)?,
        save: period(options, "save-freq")?,
        validate: period(options, "valid-freq")?,
    })
}
