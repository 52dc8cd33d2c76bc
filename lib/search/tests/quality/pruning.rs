//! The `auto` pruner, on curves whose ends are known.

use muster_search::{
    Criterion, Direction, Goal, Halving, Objective, Outcome, Pruner, Search, Space, metrics,
};

const STEPS: u32 = 40;

/// The loss at a point, after a share of the run.
type Loss = fn([f64; 3], f64) -> f64;

fn point_of(search: &Search, index: usize) -> [f64; 3] {
    ["x", "y", "z"].map(|name| search.trials()[index].params[name].as_f64().unwrap())
}

/// Spends the steps of so many whole `runs`. A latency, which is `x`, is known only once a trial has ended.
fn search(pruner: Option<Pruner>, objectives: &[&str], loss: Loss, runs: u32, seed: u64) -> Search {
    let criteria = objectives.iter().map(|&name| Criterion::new(name, Direction::Minimize));
    let goal = Goal { objective: Objective::Metrics(criteria.collect()), constraints: [].into() };
    let mut search =
        Search::new(Space::from_shorthand(&["x=0.0..1", "y=0.0..1", "z=0.0..1"]).unwrap(), goal, seed);
    search.pruner = pruner;
    let mut spent = 0;
    while spent < runs * STEPS {
        let index = search.ask().unwrap();
        let point = point_of(&search, index);
        let report = |step: u32| metrics([("loss", loss(point, f64::from(step) / f64::from(STEPS)))]);
        let stop = (1..=STEPS).find(|&step| search.report(index, step.into(), &report(step)));
        if stop.is_none() {
            search.tell(index, metrics([("loss", loss(point, 1.0)), ("latency", point[0])]));
        }
        spent += stop.unwrap_or(STEPS);
    }
    search
}

fn mean_best(pruner: Option<Pruner>, loss: Loss, runs: u32) -> f64 {
    let best = |seed| search(pruner, &["loss"], loss, runs, seed).best()[0].metrics["loss"].as_f64().unwrap();
    (0..5).map(best).sum::<f64>() / 5.0
}

fn bowl([_, y, z]: [f64; 3]) -> f64 {
    (y - 0.25).powi(2) + (z - 0.8).powi(2)
}

#[test]
fn it_finds_more_for_the_same_steps_where_curves_do_not_cross() {
    let loss: Loss = |point, share| (bowl(point) + (point[0] - 0.7).powi(2)) / share + 1.0 - share;
    let (pruned, whole) = (mean_best(Some(Pruner::Auto), loss, 10), mean_best(None, loss, 10));
    assert!(pruned < 0.5 * whole, "{pruned} against {whole}");
}

#[test]
fn it_learns_to_spare_late_bloomers_that_halving_stops() {
    // A small `x` trails for two thirds of the run, and ends best.
    let loss: Loss = |point, share| bowl(point) + point[0] + 3.0 * (1.0 - point[0]) * (1.0 - share);
    let halving = Pruner::Halving(Halving { min_steps: 1.0, reduction_factor: 3.0 });
    let [ours, halved] = [Pruner::Auto, halving].map(|pruner| mean_best(Some(pruner), loss, 20));
    assert!(ours < 0.1 && ours < 0.5 * halved, "{ours} against {halved}");
}

#[test]
fn on_a_front_it_spares_a_poor_loss_that_is_likely_to_be_quick() {
    let loss: Loss = |point, share| (1.0 - point[0] + 4.0 * bowl(point)) * (2.0 - share);
    let mut search = search(Some(Pruner::Auto), &["loss", "latency"], loss, 25, 1);
    // Both have the same curve, which most trials beat.
    let outcomes = [[0.013, 0.25, 0.8], [0.9, 0.25 + 0.887_f64.sqrt() / 2.0, 0.8]].map(|point| {
        let index = search.start(&metrics(["x", "y", "z"].into_iter().zip(point))).unwrap();
        let report = |step: u32| metrics([("loss", loss(point, f64::from(step) / f64::from(STEPS)))]);
        (1..STEPS / 2).any(|step| search.report(index, step.into(), &report(step)));
        search.trials()[index].outcome.clone()
    });
    assert!(matches!(outcomes, [Outcome::Running, Outcome::Pruned { .. }]), "{outcomes:?}");
}
