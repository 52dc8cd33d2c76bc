//! A good hint at least halves the trials to a target, and a bad one costs under a fifth.

use muster_search::{Metrics, Params, Search, Space};

use crate::problems::{Problem, centre};

const AXES: usize = 6;
const TARGET: f64 = 0.02;

#[track_caller]
fn assert_worth([good, bad]: [f64; 2]) {
    let plain = Problem::bowl(AXES).trials_until(TARGET, |_| ());
    assert!(good < 0.5 * plain && bad < 1.2 * plain, "{good} and {bad} trials, against {plain}");
}

#[test]
fn a_default_helps_if_it_is_good_and_is_outgrown_if_not() {
    let near = |axis: usize| centre(axis) + [0.05, -0.05][axis % 2];
    let far = |axis: usize| 1.0 - centre(axis).round();
    assert_worth([&near as &dyn Fn(usize) -> f64, &far].map(|guess| {
        let space = (0..AXES).map(|axis| format!("x{axis}=0.0..1 default {}", guess(axis))).collect();
        Problem { space, ..Problem::bowl(AXES) }.trials_until(TARGET, |_| ())
    }));
}

#[test]
fn an_earlier_study_helps_if_it_is_alike_and_is_outgrown_if_not() {
    let shifted = |x: &[f64]| (Problem::bowl(AXES).costs)(&Vec::from_iter(x.iter().map(|at| at + 0.05)));
    let reversed = |x: &[f64]| vec![-(Problem::bowl(AXES).costs)(x)[0]];
    assert_worth([shifted as fn(&[f64]) -> Vec<f64>, reversed].map(|costs| {
        let earlier = Problem { costs, ..Problem::bowl(AXES) };
        let mut search = Search::new(Space::from_shorthand(&earlier.space).unwrap(), earlier.goal(), 99);
        search.run(60, |params| earlier.metrics_at(params));
        let results: Vec<(Params, Metrics)> =
            search.trials().iter().map(|trial| (trial.params.clone(), trial.metrics.clone())).collect();
        Problem::bowl(AXES).trials_until(TARGET, |search| search.warm_from(&results))
    }));
}
