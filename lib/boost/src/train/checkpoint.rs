//! The checkpoint: the trees of each fit so far, under a hash of all that decides them.

use muster_formats::sealed::Format;
use serde::Deserialize;

use crate::bins::Binning;
use crate::model::Tree;
use crate::random::{Purpose, Stream};
use crate::{FitSettings, Model, Objective, Pointwise, Schema, TreeSettings, TreeShape};

const FORMAT: Format = Format { magic: b"MUSTER PGBM CHECKPOINT\n", version: 3 };

#[derive(Deserialize)]
struct Stored {
    key: u64,
    trees: Vec<Tree>,
    /// Version 1 had one fit.
    #[serde(default)]
    others: Vec<(u64, Vec<Tree>)>,
    /// Absent up to version 2.
    #[serde(default)]
    binning: Option<Binning>,
}

/// Fits that were finished or stopped.
pub struct Checkpoint {
    /// Each one's key and trees.
    pub fits: Vec<(u64, Vec<Tree>)>,
    /// That of their trees, and so of all that follow.
    pub binning: Binning,
    /// Whether it comes from a file, of which the observer has not yet heard what became.
    pub is_unreported: bool,
}

impl Checkpoint {
    /// It has no fits if the file is empty or damaged.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (fits, binning) = match FORMAT.open(bytes) {
            Ok(Stored { key, trees, others, binning }) => {
                ([vec![(key, trees)], others].concat(), binning.unwrap_or(Binning::Quantiles))
            }
            Err(_) => (Vec::new(), Binning::WithCodes),
        };
        Self { fits, binning, is_unreported: !bytes.is_empty() }
    }

    /// A file of these fits and of those that are `growing`.
    pub fn to_bytes<'t>(&'t self, mut growing: Vec<(u64, Vec<&'t Tree>)>) -> Vec<u8> {
        growing.extend(self.fits.iter().map(|(key, trees)| (*key, trees.iter().collect())));
        let ((key, trees), others) = growing.split_first().expect("some fit has started");
        FORMAT.seal(&(key, trees, others, Some(self.binning)))
    }

    /// Removes the fit that has this key, which is not asked for if there is no fit.
    pub fn take(&mut self, key: impl Fn() -> u64) -> Option<Vec<Tree>> {
        self.fits.iter().position(|(known, _)| *known == key()).map(|at| self.fits.remove(at).1)
    }
}

/// A hash of all that decides a fit's trees, of which `data` is that of its rows. What decides only how many there
/// are, or how they are used, is left out. So is what version 1 lacked, as long as it has its default.
pub fn key(
    settings: &FitSettings,
    schema: &Schema,
    loss: &Objective,
    initial: Option<&Model>,
    data: u64,
) -> u64 {
    let TreeSettings {
        learning_rate,
        max_leaves,
        min_data_in_leaf,
        min_split_gain,
        reg_lambda,
        bagging_fraction,
        feature_fraction,
        seed,
        shape,
        max_bin: _,
        n_estimators: _,
        early_stopping_rounds: _,
    } = settings.given;
    let floats = [learning_rate, min_split_gain, reg_lambda, bagging_fraction, feature_fraction];
    let numbers = [max_leaves as u64, min_data_in_leaf as u64].into_iter().chain(floats.map(f64::to_bits));
    let kinds = schema.features.iter().map(|feature| feature.categories.is_some().into());
    let directions = settings.monotone.iter().map(|&direction| direction as u64);
    let loss =
        if matches!(loss, Objective::Pointwise(Pointwise::Squared)) { String::new() } else { loss.key() };
    let shape = (shape != TreeShape::BestFirst).then_some(shape as u64);
    let hash = numbers
        .chain(kinds)
        .chain(directions)
        .chain(shape)
        .fold(Stream::new(seed, Purpose::Fingerprint), Stream::fork);
    hash.fork_by_text(&loss).fork_by_text(&initial.map(Model::key).unwrap_or_default()).bits(data)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Level, Link};

    /// These are the texts that released checkpoints were hashed with.
    #[test]
    fn the_texts_in_a_key_stay_as_they_were_released() {
        use Pointwise::*;
        let built_in = [Absolute, Huber(Some(2.0)), Poisson, Gamma, Tweedie(1.5), Quantile(1e-7), Logistic];
        assert_eq!(
            built_in.map(|loss| Objective::Pointwise(loss).key()),
            [
                "Absolute",
                "Huber(Some(2.0))",
                "Poisson",
                "Gamma",
                "Tweedie(1.5)",
                "Quantile(1e-7)",
                "Logistic"
            ]
            .map(|loss| format!("Pointwise({loss})"))
        );
        let level = Level { columns: vec!["store".into(), "d\"ay".into()], weight: 1.0 };
        let text = r#"Level { columns: ["store", "d\"ay"], weight: 1.0 }"#;
        assert_eq!(
            Objective::Hierarchical(vec![level.clone(); 2]).key(),
            format!("Hierarchical([{text}, {text}])")
        );
        let expression = "(pred - \"y\")^2".parse().unwrap();
        assert_eq!(
            Objective::Expression { expression, link: Link::Identity, is_approximate: false }.key(),
            r#"Expression { expression: "(pred - \"y\")^2", link: Identity, is_approximate: false }"#
        );
        let command = Objective::Command {
            line: "sh é".into(),
            link: Link::Logit,
            columns: vec!["a".into()],
            groups: vec![level],
        };
        assert_eq!(
            command.key(),
            format!(r#"Command {{ line: "sh é", link: Logit, columns: ["a"], groups: [{text}] }}"#)
        );
        let model = Model { checksum: Some(0x0102_03ff), ..Model::without_trees(Schema::default()) };
        assert_eq!(model.key(), "Some([000000ff, 00000003, 00000002, 00000001])");
    }
}
