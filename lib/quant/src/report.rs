//! What an evaluation finds, and which of its metrics could tell a harmed model from a sound one.

use muster_formats::jsonl::Object;

use crate::metrics::{Likeness, Marks};

/// However much loss is allowed, a metric serves if a constant answer would lose more than this share.
const SURELY_SEEN: f64 = 0.05;

/// Of one model on some samples.
pub struct Report {
    /// `samples`, and what the labels and the reference give.
    pub metrics: Object,
    /// Whether the reference's outputs differ between the samples.
    pub varies: bool,
    /// Whether they look like scores for classes.
    pub classifies: bool,
    /// What a model that ignores its input can score.
    of_constant: Vec<(&'static str, f64)>,
}

impl Report {
    pub(crate) fn new(samples: usize, marks: Option<&Marks<'_>>, likeness: &Likeness) -> Self {
        let mut metrics = Object::from_iter([("samples".to_owned(), samples.into())]);
        let mut of_constant = vec![("agreement", likeness.constant_agreement())];
        for (name, value, constant) in marks.into_iter().flat_map(Marks::metrics) {
            metrics.insert(name.to_owned(), value.into());
            of_constant.push((name, constant));
        }
        metrics.extend(likeness.metrics().map(|(name, value)| (name.to_owned(), value.into())));
        Self { metrics, varies: likeness.varies(), classifies: likeness.classifies(), of_constant }
    }

    /// Why a search that may lose this share of `metric` would take any model, if it would.
    pub fn blind_spot(&self, metric: &str, allowed: f64) -> Option<String> {
        let Some(own) = self.metrics.get(metric).and_then(|value| value.as_f64()) else {
            return Some(format!("these outputs and samples have no {metric}"));
        };
        let (_, constant) = self.of_constant.iter().find(|(name, _)| *name == metric)?;
        (*constant >= own - own.abs() * allowed.min(SURELY_SEEN))
            .then(|| format!("the float model's {metric} is {own:.4}, and a constant answer's {constant:.4}"))
    }
}
