//! From options to what an update does.

use super::{Given, Options, keys};
use crate::train::*;
use crate::{BatchSize, Dropout, Error};

impl Options {
    /// Puts what `--recipe` stands for over all but the flags.
    pub(super) fn add_recipe(&mut self) -> Result<(), Error> {
        let Some(config) =
            self.choice("recipe", &[("", None), ("none", None), ("fast", Some(keys::FAST))])?
        else {
            return Ok(());
        };
        let has_own_decay = ["lr-decay-inv-sqrt", "lr-decay"].iter().any(|name| self.is_flag(name));
        for (name, Given { values, .. }) in Self::parse(self.tool, config, "")?.given {
            if !(self.is_flag(&name) || name == "lr-final-decay" && has_own_decay) {
                let origin = format!("{name} of --recipe fast");
                self.given.insert(name, Given { values, origin });
            }
        }
        Ok(())
    }

    pub(super) fn learning(&self, ranks: usize) -> Result<Learning, Error> {
        let share = |name| self.number(name, 0.0..1.0);
        let recipe = Recipe {
            picks_rate: self.is_auto("learn-rate"),
            picks_warm_up: self.is_auto("lr-warmup"),
            workspace: self.workspace(ranks)?,
        };
        Ok(Learning {
            batch_size: self.batch_size(ranks)?,
            shuffles: self.choice("shuffle", &[("data", true), ("none", false)])?
                && !self.switch("no-shuffle")?,
            dropout: Dropout {
                steps: share("transformer-dropout")?,
                attention: share("transformer-dropout-attention")?,
                feed_forward: share("transformer-dropout-ffn")?,
                words: [share("dropout-src")?, share("dropout-trg")?],
            },
            label_smoothing: share("label-smoothing")?,
            normalises_gradient: self.switch("normalize-gradient")?,
            clip_norm: self.number("clip-norm", 0.0..f64::INFINITY)?,
            optimiser: self.optimiser(recipe)?,
            rate: self.learning_rate(recipe)?,
            recipe,
            // Older configs have it as a switch.
            averaging: match self.switch("exponential-smoothing") {
                Ok(true) if self.text("exponential-smoothing")? != "1" => 1e-4,
                Ok(false) => 0.0,
                _ => self.number("exponential-smoothing", 0.0..=1.0)?,
            },
        })
    }

    fn is_auto(&self, name: &str) -> bool {
        self.text(name).is_ok_and(|value| value.eq_ignore_ascii_case("auto"))
    }

    pub(super) fn fits_batch(&self) -> bool {
        self.switch("mini-batch-fit").is_ok_and(|fits| fits)
            && self.number("global-batch-words", 0..=0).is_ok()
    }

    /// The bytes that Marian would have for one update, if it sized batches by them.
    fn workspace(&self, ranks: usize) -> Result<Option<u64>, Error> {
        if !(self.switch("mini-batch-fit")? && self.fits_batch()) {
            return Ok(None);
        }
        let mebibytes = self.optional_number("workspace", 1.0..=1e7)?.unwrap_or(2048.0);
        let copies = ranks.max(self.devices()?.len()) as f64 * self.number("optimizer-delay", 0.001..=1e6)?;
        Ok(Some((mebibytes * copies * f64::from(1 << 20)) as u64))
    }

    fn batch_size(&self, ranks: usize) -> Result<BatchSize, Error> {
        let count = |name, least| self.number(name, least..=1u64 << 32);
        let delay: f64 = self.number("optimizer-delay", 0.001..=1e6)?;
        let of_all = |each: u64| (each as f64 * delay * ranks as f64).round() as u64;
        Ok(match (count("global-batch-words", 0)?, count("mini-batch-words", 0)?) {
            (0, 0) => BatchSize::Pairs(of_all(count("mini-batch", 1)?)),
            (0, words) => BatchSize::SourceTokens(of_all(words)),
            (words, _) => BatchSize::TargetTokens(words),
        })
    }

    fn optimiser(&self, recipe: Recipe) -> Result<Optimiser, Error> {
        let kinds = [("adam", Some(false)), ("muon", Some(true)), ("sgd", None)];
        let Some(is_muon) = self.choice("optimizer", &kinds)? else {
            let fault =
                "SGD's rate depends on the size of the gradient, and cannot be picked; give --learn-rate";
            return if recipe.picks_rate { Err(self.fault("optimizer", fault)) } else { Ok(Optimiser::Sgd) };
        };
        let mut values = self.numbers("optimizer-params", 0.0..1.0)?;
        values.extend([0.9, 0.999, 1e-8, 0.0].iter().skip(values.len()));
        let cure = "give at most beta1, beta2, an epsilon above 0, and the weight decay";
        match values[..] {
            [first, second, epsilon, decay] if epsilon >= 1e-30 => Ok(match is_muon {
                true => Optimiser::Muon { betas: [first, second], epsilon, decay },
                false => Optimiser::Adam { betas: [first, second], epsilon, decay },
            }),
            _ => Err(self.fault("optimizer-params", cure)),
        }
    }

    fn learning_rate(&self, recipe: Recipe) -> Result<LearningRate, Error> {
        let never = Period { length: 0, unit: Unit::Updates };
        let [decay, decay_start] = match self.periods("lr-decay-inv-sqrt")?[..] {
            [] => [never; 2],
            [decay] => [decay; 2],
            [decay, start] if decay.unit == start.unit => [decay, start],
            _ => return Err(self.fault("lr-decay-inv-sqrt", "give one length, or two in the same unit")),
        };
        let warm_up = if recipe.picks_warm_up { never } else { self.period("lr-warmup")? };
        if warm_up.unit == Unit::Epochs && warm_up.length > 0 {
            let fault = "the rate would stand still for whole epochs; count in updates (u) or labels (t)";
            return Err(self.fault("lr-warmup", fault));
        }
        let first = self.number("lr-warmup-start-rate", 0.0..f64::INFINITY)?;
        let peak = if recipe.picks_rate { 0.0 } else { self.number("learn-rate", 0.0..f64::INFINITY)? };
        let final_decay = self.number("lr-final-decay", 0.0..=1.0)?;
        Ok(LearningRate { first, peak, warm_up, decay, decay_start, final_decay, cuts: self.cuts()? })
    }

    fn cuts(&self) -> Result<Option<Cuts>, Error> {
        let factor = self.number("lr-decay", 0.0..=1.0)?;
        if factor == 0.0 {
            return Ok(None);
        }
        let starts = self.numbers("lr-decay-start", 0..=u64::MAX)?;
        let (start, second) = (starts.first().copied().unwrap_or(0), starts.get(1).copied());
        let epochs = |updates, stalls| CutTimes::Epochs { epoch: start, updates, stalls };
        let strategies = [
            ("epoch", Some(epochs(0, 0))),
            (
                "batches",
                Some(CutTimes::Updates { start, every: self.number("lr-decay-freq", 0..=u64::MAX)? }),
            ),
            ("stalled", Some(CutTimes::Stalls(start))),
            ("epoch+batches", second.map(|updates| epochs(updates, 0))),
            ("epoch+stalled", second.map(|stalls| epochs(0, stalls))),
        ];
        let times = self.choice("lr-decay-strategy", &strategies)?;
        Ok(Some(Cuts {
            factor,
            times: times
                .ok_or_else(|| self.fault("lr-decay-start", "this strategy has two starts; give both"))?,
            repeats_warm_up: self.switch("lr-decay-repeat-warmup")?,
            resets_optimiser: self.switch("lr-decay-reset-optimizer")?,
        }))
    }
}
