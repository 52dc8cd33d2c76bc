//! What an earlier study expects of each point. It is one more feature, whose worth a model learns like any other's.

use super::data::Sample;
use super::embedding::{Embedding, Temper};
use super::process::Process;
use super::warp::Warp;
use super::window::Window;
use crate::{Judge, Metrics, Observation, Params, Point, Space, evidence};

/// How many results a later study is told of.
const LESSONS: usize = 64;

/// The results that a study of `space` should learn from: the best of `results`, and an even sample of the others.
/// They keep only its parameters, and only the metrics that its goal reads.
pub fn lessons(space: &Space, judge: Judge<'_>, results: &[(Params, Metrics)]) -> Vec<(Params, Metrics)> {
    let usable = results.iter().filter(|result| Observation::of_earlier(space, judge, result).is_some());
    let order = judge.order(usable, |(_, metrics)| metrics);
    let (best, others) = order.split_at(order.len().min(LESSONS / 2));
    let sample = others.iter().step_by(others.len().div_ceil(LESSONS / 2).max(1));
    let trim = |(mut params, mut metrics): (Params, Metrics)| {
        params.retain(|name, _| space.find(name).is_some());
        metrics.retain(|name, _| judge.goal.reads(name));
        (params, metrics)
    };
    best.iter().chain(sample).map(|&result| trim(result.clone())).collect()
}

pub(crate) struct Earlier {
    space: Space,
    window: Window,
    points: Vec<Point>,
    process: Process,
}

impl Earlier {
    /// Models the ranks of `results`, which do not depend on the objectives' number or units.
    pub fn fit(space: &Space, results: &[Observation]) -> Option<Self> {
        let (order, _) = evidence::from_best_to_worst(results);
        let points = Vec::from_iter(order.iter().map(|&index| results[index].point.clone()));
        let ranks = Vec::from_iter((0..points.len()).map(|rank| rank as f64 / points.len() as f64));
        let (window, samples) =
            (Window::whole(space), Sample::finals(points.get(..).filter(|all| all.len() > 2)?));
        let embedding = Embedding::new(space, &window, Temper::Bold, None, &samples);
        let rows = embedding.rows(&samples);
        let process = Process::fit(&embedding.prior, rows.as_ref(), &ranks, &Warp::family(&ranks)[..1])?;
        Some(Self { space: space.clone(), window, points, process })
    }

    /// About -0.5 at its best points, and 0.5 at its worst.
    pub fn expectations(&self, samples: &[Sample<'_>]) -> Vec<f64> {
        let rows =
            Embedding::new(&self.space, &self.window, Temper::Bold, None, &Sample::finals(&self.points))
                .rows(samples);
        self.process
            .means(rows.as_ref())
            .into_iter()
            .map(|mean| self.process.warp().undo(mean) - 0.5)
            .collect()
    }
}
