//! A search in memory. With the same seed it suggests what a study's only node would.

use std::collections::HashSet;

use crate::pot::Anchors;
use crate::{Error, Evidence, Goal, Judge, Metrics, Observation, Outcome, Params, Space, fingerprint};
use crate::{Peer, Progress, Pruner, Sampler, Setting, Standing, lessons, seed_for};

/// One point, and what became of it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Trial {
    pub params: Params,
    pub metrics: Metrics,
    pub outcome: Outcome,
    progress: Progress,
}

/// [`Search::run`] is the whole loop. [`Search::ask`] and [`Search::tell`] are its halves, for trials that overlap.
#[derive(Clone, Debug)]
pub struct Search {
    /// How points are chosen. One of your own gives its points to [`Search::start`].
    pub sampler: Sampler,
    /// What [`Search::report`] asks. One of your own calls [`Search::prune`].
    pub pruner: Option<Pruner>,
    space: Space,
    goal: Goal,
    seed: u64,
    trials: Vec<Trial>,
    anchors: Anchors,
    earlier: Vec<Observation>,
}

impl Search {
    /// One with the default sampler, and no pruner.
    pub fn new(space: Space, goal: Goal, seed: u64) -> Self {
        let sampler = Sampler::default();
        Self {
            sampler,
            pruner: None,
            space,
            goal,
            seed,
            trials: Vec::new(),
            anchors: Anchors::default(),
            earlier: Vec::new(),
        }
    }

    /// Learns from the `results` of an earlier search, which do not become trials.
    pub fn warm_from(&mut self, results: &[(Params, Metrics)]) {
        let observe = |result| Observation::of_earlier(&self.space, self.judge(), result);
        self.earlier = lessons(&self.space, self.judge(), results).iter().filter_map(observe).collect();
    }

    /// Runs `count` more trials, or as many as a finite space has left.
    pub fn run(&mut self, count: usize, mut objective: impl FnMut(&Params) -> Metrics) {
        for _ in 0..count {
            let Some(index) = self.ask() else { return };
            self.tell(index, objective(&self.trials[index].params));
        }
    }

    /// Starts a trial at a new point, and returns its index in [`Search::trials`]; `None` if the space is used up.
    pub fn ask(&mut self) -> Option<usize> {
        let observations = &self.observations(None);
        let tried: HashSet<u64> = self.trials.iter().map(|trial| fingerprint(&trial.params)).collect();
        let evidence = Evidence {
            space: &self.space,
            observations,
            earlier: &self.earlier,
            is_tried: &|point| tried.contains(&point),
        };
        let params = self.sampler.suggest(&evidence, seed_for(self.seed, self.trials.len() as u64 + 1))?;
        self.start(&params).ok()
    }

    /// Starts a trial at a point of the caller's choice, and returns its index.
    pub fn start(&mut self, params: &Params) -> Result<usize, Error> {
        let params = self.space.admit(params)?;
        let progress = Progress::new(true);
        self.trials.push(Trial { params, metrics: Metrics::new(), outcome: Outcome::Running, progress });
        Ok(self.trials.len() - 1)
    }

    /// Takes a running trial's metrics at `step`, and says whether the pruner, which watches the first objective, ended it.
    pub fn report(&mut self, index: usize, step: f64, metrics: &Metrics) -> bool {
        let watched = self.goal.criteria().remove(0);
        let rivals = self.goal.rivals_of(&watched.metric);
        let rival_costs = rivals.iter().map(|rival| rival.cost_in(metrics)).collect();
        self.trials[index].progress.push(step, watched.cost_in(metrics).unwrap_or(f64::NAN), rival_costs);
        let others = self.trials[..index].iter().chain(&self.trials[index + 1..]);
        let peers = Vec::from_iter(others.filter_map(|other| {
            let standing = match other.outcome {
                Outcome::Scored(_) => Standing::of_complete(&other.metrics, self.judge(), &rivals)?,
                Outcome::Pruned { .. } => Standing::Pruned,
                Outcome::Running => Standing::Running,
                Outcome::Failed => return None,
            };
            Some(Peer { reports: &other.progress.reports, standing })
        }));
        let has_constraints = !self.goal.constraints.is_empty();
        let setting = || {
            let (space, watched) = (&self.space, self.goal.watched_place(&watched.metric)?);
            let point = space.encode(&self.trials[index].params)?;
            Some(Setting { space, point, others: self.observations(Some(index)), watched })
        };
        let stops =
            |pruner| self.trials[index].progress.should_stop(pruner, &peers, has_constraints, &setting);
        self.pruner.is_some_and(stops).then(|| self.prune(index)).is_some()
    }

    /// Ends a trial at its latest report.
    pub fn prune(&mut self, index: usize) {
        let last = self.trials[index].progress.reports.curve.last();
        self.trials[index].outcome =
            last.map_or(Outcome::Failed, |(step, cost)| Outcome::Pruned { step, cost });
    }

    /// Ends a trial with its result. It fails if that lacks a number which the goal needs.
    pub fn tell(&mut self, index: usize, metrics: Metrics) {
        if self.goal.check(&metrics).is_ok() {
            self.anchors.baseline.get_or_insert_with(|| metrics.clone());
        }
        self.trials[index].outcome = self.judge().score(&metrics).map_or(Outcome::Failed, Outcome::Scored);
        self.trials[index].metrics = metrics;
    }

    /// Every trial, in the order of their starts.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// The best trial, or the Pareto front. If none keeps the constraints, the closest.
    pub fn best(&self) -> Vec<&Trial> {
        self.judge().best(&self.trials, |trial| &trial.metrics)
    }

    /// All trials but the one at `skipped`.
    fn observations(&self, skipped: Option<usize>) -> Vec<Observation> {
        let watched = self.goal.watched_place(&self.goal.criteria()[0].metric);
        let observe = |(_, Trial { params, outcome, progress, .. }): (usize, &Trial)| {
            let curve = watched.zip(progress.reports().map(|reports| reports.curve));
            Some(Observation { point: self.space.encode(params)?, outcome: outcome.clone(), curve })
        };
        self.trials
            .iter()
            .enumerate()
            .filter(|(index, _)| Some(*index) != skipped)
            .filter_map(observe)
            .collect()
    }

    fn judge(&self) -> Judge<'_> {
        Judge { goal: &self.goal, anchors: &self.anchors }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::tests::params;
    use crate::{Direction, Median, metrics};
    use serde_json::json;

    #[test]
    fn a_trial_that_falls_behind_is_pruned_and_one_without_a_number_fails() {
        let space = Space::from_shorthand(&["x=0..9"]).unwrap();
        let mut search = Search::new(space, Goal::new("score", Direction::Maximize), 0);
        search.pruner = Some(Pruner::Median(Median { startup_trials: 1, warmup_steps: 2.0 }));
        for x in [5.0, 1.0, 7.0] {
            let index = search.start(&params(json!({ "x": x }))).unwrap();
            if !(1..=3).any(|step| search.report(index, step.into(), &metrics([("score", x)]))) {
                search.tell(index, metrics([("score", x)]));
            }
        }
        assert_eq!(search.trials()[1].outcome, Outcome::Pruned { step: 2.0, cost: -1.0 });
        search.run(99, |_| metrics([("score", f64::NAN)]));
        assert_eq!((search.trials().len(), &search.trials()[9].outcome), (10, &Outcome::Failed));
        assert_eq!(search.best()[0].params["x"], 7);
        assert!(matches!(search.start(&params(json!({"x": 10}))), Err(Error::Outside { .. })));
    }
}
