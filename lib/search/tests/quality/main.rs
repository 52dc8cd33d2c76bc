//! How good the samplers' points are, on seeded studies of 100 trials.

mod hints;
mod problems;
mod pruning;

use muster_search::Sampler;
use problems::{Costs, Problem};

const SEEDS: u64 = 5;

#[track_caller]
fn assert_leads(problem: &Problem, leader: Sampler, follower: Sampler, ratio: f64) {
    let (ahead, behind) = (problem.median_regret(leader, SEEDS), problem.median_regret(follower, SEEDS));
    assert!(ahead <= ratio * behind, "{leader:?} has regret {ahead}, and {follower:?} {behind}");
}

#[test]
fn tpe_beats_random_draws() {
    for problem in
        [Problem::bowl(6), Problem::levy(6), Problem::mixed(), Problem::constrained(), Problem::front()]
    {
        assert_leads(&problem, Sampler::Tpe, Sampler::Random, 0.6);
    }
}

#[test]
fn auto_leads_with_seven_trials_in_flight() {
    assert_leads(&Problem { in_flight: 7, ..Problem::valley(6) }, Sampler::Auto, Sampler::Tpe, 0.5);
}

#[test]
fn auto_leads_with_noisy_scores() {
    assert_leads(&Problem { noise: 0.05, ..Problem::bowl(6) }, Sampler::Auto, Sampler::Tpe, 0.7);
}

#[test]
fn auto_leads_under_a_constraint() {
    assert_leads(&Problem::constrained(), Sampler::Auto, Sampler::Tpe, 0.25);
}

#[test]
fn auto_leads_with_categories() {
    assert_leads(&Problem::mixed(), Sampler::Auto, Sampler::Tpe, 0.25);
}

#[test]
fn auto_leads_in_thirty_dimensions() {
    assert_leads(&Problem::bowl(30), Sampler::Auto, Sampler::Tpe, 0.25);
}

#[test]
fn auto_leads_on_a_pareto_front() {
    assert_leads(&Problem::front(), Sampler::Auto, Sampler::Tpe, 0.7);
}

#[test]
fn auto_goes_on_gaining_in_a_long_study() {
    let cone = Problem { costs: |x| vec![(Problem::valley(9).costs)(x)[0].sqrt()], ..Problem::bowl(9) };
    let scores = cone.search(Sampler::Auto, 600, 0);
    assert!(Problem::regret(&scores) < 0.5 * Problem::regret(&scores[..300]));
}

/// Optuna's issues 332 and 5664: its sampler returns again and again to where trials fail.
#[test]
fn failures_at_the_optimums_edge_waste_few_trials() {
    for seed in 0..SEEDS {
        let scores = Problem::cliff().search(Sampler::Auto, 100, seed);
        let wasted = scores.iter().filter(|score| score.costs[0].is_nan()).count();
        assert!(wasted < 35 && Problem::regret(&scores) < 1e-4, "seed {seed}: {wasted} wasted");
    }
}

/// Optuna's issue 1547: equal points from parallel workers.
#[test]
fn a_finite_space_is_used_up_without_a_repeat() {
    let space = ["a=0,1,2", "b=1..4", "c=0.0..1:0.5 if a=2"].map(String::from).into();
    let problem = Problem { in_flight: 7, ..Problem::new(space, |x| vec![x.iter().sum()]) };
    for sampler in [Sampler::Auto, Sampler::Tpe, Sampler::Random] {
        assert_eq!(problem.search(sampler, 100, 0).len(), (2 + 3) * 4);
    }
}

#[test]
fn flat_huge_and_failing_scores_still_give_new_points() {
    let functions: [Costs; 4] =
        [|_| vec![1.0], |_| vec![f64::NAN], |x| vec![f64::MAX * (2.0 * x[0] - 1.0)], |x| vec![1e-300 * x[0]]];
    for costs in functions {
        assert_eq!(Problem { costs, ..Problem::bowl(2) }.search(Sampler::Auto, 30, 0).len(), 30);
    }
}

#[test]
fn a_huge_penalty_does_not_blind_the_sampler() {
    fn bowl(x: &[f64], penalty: f64) -> Vec<f64> {
        vec![if x[0] > 0.7 { penalty } else { (x[0] - 0.3).powi(2) + (x[1] - 0.6).powi(2) }]
    }
    let functions: [Costs; 4] = [
        |x| bowl(x, f64::MAX),
        |x| bowl(x, 999.0),
        |x| bowl(x, 1e9 + x[1]),
        |x| bowl(x, 10_f64.powf(90.0 * x[0])),
    ];
    for (index, costs) in functions.into_iter().enumerate() {
        for seed in 0..3 {
            let regret =
                Problem::regret(&Problem { costs, ..Problem::bowl(2) }.search(Sampler::Auto, 40, seed));
            assert!(regret < 1e-5, "function {index}, seed {seed}: {regret}");
        }
    }
}
