//! What the trials so far say of any other point: a Gaussian process for each objective.
//!
//! The `auto` sampler, the `auto` pruner and a study's outlook all ask it. Its cost is cubic in its points, so it sees
//! a bounded number of them.

mod curves;
mod data;
mod earlier;
mod embedding;
mod front;
mod kernel;
mod normal;
mod process;
mod warp;
mod window;

use faer::MatRef;

pub(crate) use self::data::{Data, LARGEST, Sample};
pub(crate) use self::earlier::Earlier;
pub use self::earlier::lessons;
pub(crate) use self::embedding::{Embedding, Temper};
pub(crate) use self::front::Front;
pub(crate) use self::normal::Belief;
pub(crate) use self::process::Process;
pub(crate) use self::warp::Warp;
pub(crate) use self::window::Window;
use crate::{Domain, Score, Space, ranking};

/// The values that a process is fitted to, unless it must be quick.
pub(crate) const MAX_POINTS: usize = 112;
/// With more, the front has too many boxes.
pub(crate) const MAX_OBJECTIVES: usize = 4;
const MAX_NUMBERS_AND_CHOICES: usize = 400;

/// Whether a space is narrow enough to be modelled.
pub(crate) fn suits(space: &Space) -> bool {
    let width = |domain: &Domain| if let Domain::Choices(choices) = domain { choices.len() } else { 1 };
    space.parameters().iter().map(|parameter| width(&parameter.domain)).sum::<usize>()
        <= MAX_NUMBERS_AND_CHOICES
}

/// How poor on one objective a result may be, and still count as extending a front.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// A little beyond the front's end, or the median trial.
    Usual,
    /// A little beyond the worst trial. Trials that gather at one end of a front would else never see the other.
    Worst,
    Endless,
}

pub(crate) struct Model<'a> {
    pub embedding: Embedding<'a>,
    /// One for each objective.
    pub costs: Vec<Process>,
    /// The scored trials as the model sees them through the noise, in warped units.
    pub believed: Vec<Score>,
}

impl<'a> Model<'a> {
    /// `None` if the values of some objective are all equal.
    pub fn fit(
        space: &Space,
        window: &'a Window,
        temper: Temper,
        earlier: Option<&'a Earlier>,
        data: &Data<'_>,
    ) -> Option<Self> {
        let embedding = Embedding::new(space, window, temper, earlier, &data.samples());
        let fit = |objective: usize| {
            let mut samples = Sample::finals(data.scored.iter().copied());
            let mut values = Vec::from_iter(data.scores.iter().map(|score| score.costs[objective]));
            if data.curves.as_ref().is_some_and(|curves| curves.objective == objective) {
                (samples, values) =
                    samples.into_iter().zip(values).chain(data.glimpses.iter().copied()).unzip();
            }
            samples.extend(Sample::finals([&data.failed[..], &data.running, &data.stopped].concat()));
            Process::fit(&embedding.prior, embedding.rows(&samples).as_ref(), &values, &Warp::family(&values))
        };
        let costs: Vec<Process> = (0..data.scores[0].costs.len()).map(fit).collect::<Option<_>>()?;
        let rows = embedding.rows(&Sample::finals(data.scored.iter().copied()));
        let means = Vec::from_iter(costs.iter().map(|process| process.means(rows.as_ref())));
        let believe = |(row, score): (usize, &Score)| Score {
            costs: means.iter().map(|own| own[row]).collect(),
            excesses: score.excesses.clone(),
        };
        Some(Self { believed: data.scores.iter().enumerate().map(believe).collect(), embedding, costs })
    }

    /// For each row, a belief about each objective.
    pub fn beliefs(&self, rows: MatRef<'_, f64>) -> Vec<Vec<Belief>> {
        let by_objective = Vec::from_iter(self.costs.iter().map(|process| process.beliefs(rows)));
        (0..rows.nrows()).map(|row| by_objective.iter().map(|own| own[row]).collect()).collect()
    }

    /// What would improve on the feasible trials and on `promised` results; `None` if no trial is feasible. A result
    /// counts only within the `reach`.
    pub fn front(&self, promised: &[Score], reach: Reach) -> Option<Front> {
        self.believed.iter().find(|score| score.is_feasible())?;
        let scores = Vec::from_iter(self.believed.iter().chain(promised));
        let leaders = ranking::spread_out(&scores, &ranking::front(&scores));
        let points = Vec::from_iter(leaders.iter().map(|&index| scores[index].costs.clone()));
        let reference = |objective: usize| {
            let mut all = Vec::from_iter(self.believed.iter().map(|score| score.costs[objective]));
            all.sort_by(f64::total_cmp);
            let usual = all[if reach == Reach::Usual { all.len() / 2 } else { all.len() - 1 }];
            let worst = points.iter().map(|point| point[objective]).fold(usual, f64::max);
            if reach == Reach::Endless || self.costs.len() == 1 {
                f64::MAX
            } else {
                worst + 0.1 * (worst - all[0])
            }
        };
        Some(Front::new(&points, &Vec::from_iter((0..self.costs.len()).map(reference))))
    }
}
