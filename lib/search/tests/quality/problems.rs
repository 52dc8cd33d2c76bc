//! Functions to minimise, each with a least value of zero, and a simulated study over them.

use std::collections::HashSet;
use std::f64::consts::PI;

use muster_search::{Bounds, Criterion, Direction, Goal, Objective, Sampler, Score, Search, Space};
use muster_search::{Metrics, Params, fingerprint, metrics};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const NAMES: [&str; 2] = ["first", "second"];

/// One value for each objective.
pub type Costs = fn(&[f64]) -> Vec<f64>;

/// A space, and what a point of it gives. The functions see numbers, and choices that are numbers, in order.
#[derive(Clone)]
pub struct Problem {
    pub space: Vec<String>,
    pub costs: Costs,
    /// Positive where a constraint is broken.
    pub excess: Option<fn(&[f64]) -> f64>,
    pub noise: f64,
    pub in_flight: usize,
}

fn cube(axes: usize) -> Vec<String> {
    (0..axes).map(|axis| format!("x{axis}=0.0..1")).collect()
}

/// An off-centre place for the optimum.
pub fn centre(axis: usize) -> f64 {
    0.15 + 0.7 * ((axis + 2) as f64 * 0.381966).fract()
}

fn offsets(x: &[f64]) -> impl Iterator<Item = f64> {
    x.iter().enumerate().map(|(axis, value)| value - centre(axis))
}

impl Problem {
    pub fn new(space: Vec<String>, costs: Costs) -> Self {
        Self { space, costs, excess: None, noise: 0.0, in_flight: 1 }
    }

    pub fn bowl(axes: usize) -> Self {
        Self::new(cube(axes), |x| {
            vec![offsets(x).enumerate().map(|(axis, d)| d * d * (1 + axis % 3) as f64).sum()]
        })
    }

    /// Schwefel's 1.2: a narrow valley along no axis.
    pub fn valley(axes: usize) -> Self {
        Self::new(cube(axes), |x| {
            vec![(1..=x.len()).map(|end| offsets(&x[..end]).sum::<f64>().powi(2)).sum()]
        })
    }

    /// Levy's function, with many local minima.
    pub fn levy(axes: usize) -> Self {
        Self::new(cube(axes), |x| {
            let term = |w: f64| (w - 1.0).powi(2) * (1.0 + 10.0 * (PI * w + 1.0).sin().powi(2));
            vec![offsets(x).map(|d| term(1.0 + 5.0 * d)).sum()]
        })
    }

    /// Choices that cost something each, one of which moves the best rate; integers; and a rate that can diverge.
    pub fn mixed() -> Self {
        let space = [
            "a=0,1,2,3",
            "b=0,1,2",
            "c=0,1,2,3,4",
            "depth=1..16",
            "width=8..1024:log",
            "rate=1e-6..1:log",
            "drop=0.0..0.9",
        ];
        Self::new(space.map(String::from).into(), |x| {
            let choices = [0.3, 0.1, 0.0, 0.2][x[0] as usize]
                + [0.0, 0.15, 0.05][x[1] as usize]
                + 0.1 * ((x[2] + 2.0) % 5.0);
            let rate = x[5].log10() + 4.0 - 0.7 * x[0];
            let sizes = 0.01 * (x[3] - 5.0).powi(2) + 0.05 * (x[4] / 200.0).log2().powi(2);
            vec![
                choices
                    + sizes
                    + 0.2 * rate * rate
                    + (2.0 * (rate - 2.0)).exp() * rate.clamp(0.0, 1.0)
                    + (x[6] - 0.25).abs(),
            ]
        })
    }

    /// The bowl, where the sum of the first two offsets must be 0.3 or more.
    pub fn constrained() -> Self {
        let costs = |x: &[f64]| vec![offsets(x).map(|d| d * d).sum::<f64>() - 0.045];
        Self {
            excess: Some(|x| 0.3 - (x[0] - centre(0)).abs() - (x[1] - centre(1)).abs()),
            ..Self::new(cube(5), costs)
        }
    }

    /// NaN on 30% of the space, with the optimum at that edge.
    pub fn cliff() -> Self {
        Self::new(cube(2), |x| {
            vec![if x[0] > 0.7 { f64::NAN } else { (x[0] - 0.68).powi(2) + (x[1] - 0.4).powi(2) }]
        })
    }

    /// ZDT2, whose front is `1 - f^2`.
    pub fn front() -> Self {
        Self::new(cube(4), |x| {
            let distance = 1.0 + 3.0 * (1..4).map(|axis| (x[axis] - centre(axis)).abs()).sum::<f64>();
            vec![x[0], distance * (1.0 - (x[0] / distance).powi(2))]
        })
    }

    pub fn goal(&self) -> Goal {
        let count = (self.costs)(&vec![1.0; self.space.len()]).len();
        let criteria = NAMES[..count].iter().map(|&name| Criterion::new(name, Direction::Minimize));
        let bounds = self.excess.map(|_| ("excess".to_owned(), Bounds { min: None, max: Some(0.0) }));
        Goal { objective: Objective::Metrics(criteria.collect()), constraints: bounds.into_iter().collect() }
    }

    /// Runs a study, in which a trial ends when `in_flight` are running. Returns each trial's true score.
    pub fn search(&self, sampler: Sampler, trials: usize, seed: u64) -> Vec<Score> {
        let mut search = Search::new(Space::from_shorthand(&self.space).unwrap(), self.goal(), seed);
        search.sampler = sampler;
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let mut scores = Vec::<Score>::new();
        let mut tried = HashSet::new();
        while scores.len() < trials
            && let Some(index) = search.ask()
        {
            let params = &search.trials()[index].params;
            assert!(tried.insert(fingerprint(params)), "a point was repeated");
            let x = Vec::from_iter(params.values().map(|value| value.as_f64().unwrap()));
            scores.push(Score {
                costs: (self.costs)(&x),
                excesses: Vec::from_iter(self.excess.map(|excess| excess(&x))),
            });
            if let Some(ended) = scores.len().checked_sub(self.in_flight) {
                let Score { mut costs, excesses } = scores[ended].clone();
                costs[0] += self.noise * random.sample::<f64, _>(StandardNormal);
                search.tell(
                    ended,
                    metrics(NAMES.into_iter().zip(costs).chain(["excess"].into_iter().zip(excesses))),
                );
            }
        }
        scores
    }

    /// How far the best feasible trial is from the optimum; for two objectives, the area left above the front.
    pub fn regret(scores: &[Score]) -> f64 {
        let feasible = || scores.iter().filter(|score| score.is_feasible());
        if scores[0].costs.len() == 1 {
            return feasible().map(|score| score.costs[0]).fold(f64::INFINITY, f64::min);
        }
        let reached =
            |first: f64| feasible().filter(|s| s.costs[0] <= first).map(|s| s.costs[1]).fold(2.0, f64::min);
        (1..=200)
            .map(|step| f64::from(step) / 200.0)
            .map(|first| reached(first) - (1.0 - first * first))
            .sum::<f64>()
            / 200.0
    }

    /// How many trials it takes to reach `target`, in the mean of a few seeds. `prepare` may give hints.
    pub fn trials_until(&self, target: f64, prepare: impl Fn(&mut Search)) -> f64 {
        let count = |seed| {
            let mut search = Search::new(Space::from_shorthand(&self.space).unwrap(), self.goal(), seed);
            prepare(&mut search);
            let reaches = |_: &u32| {
                search.run(1, |params| self.metrics_at(params));
                search.best()[0].metrics["first"].as_f64().unwrap() <= target
            };
            f64::from((1..200).find(reaches).unwrap())
        };
        (0..8).map(count).sum::<f64>() / 8.0
    }

    pub fn metrics_at(&self, params: &Params) -> Metrics {
        let x = Vec::from_iter(params.values().map(|value| value.as_f64().unwrap()));
        metrics(NAMES.into_iter().zip((self.costs)(&x)))
    }

    /// The median regret after 100 trials.
    pub fn median_regret(&self, sampler: Sampler, seeds: u64) -> f64 {
        let mut regrets: Vec<f64> =
            (0..seeds).map(|seed| Self::regret(&self.search(sampler, 100, seed))).collect();
        regrets.sort_by(f64::total_cmp);
        regrets[regrets.len() / 2]
    }
}
