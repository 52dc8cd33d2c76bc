//! Calibrated forecasts, on tables whose true distributions are known.

use crate::drawn::{Draws, Row, assert_alike, mean, poisson_quantile};
use crate::scratch::{Scratch, number};

/// The share of the rows that `counts`, whose targets lie in their forecasts' first two quantiles.
pub fn coverage(test: &[Row], forecasts: &[Row], counts: impl Fn(&Row) -> bool) -> f64 {
    let rows = test.iter().zip(forecasts).filter(|(row, _)| counts(row));
    mean(rows.map(|(row, forecast)| f64::from((forecast[2]..=forecast[3]).contains(row.last().unwrap()))))
}

fn noisy(row: &[f64], draws: &mut Draws) -> f64 {
    4.0 * (5.0 * row[0]).cos() + (0.1 + 2.0 * row[1]) * draws.normal()
}

#[test]
fn intervals_cover_quiet_and_noisy_rows_at_any_learning_rate_and_size() {
    let scratch = Scratch::empty();
    for (rows, flags) in
        [(5000, "--learning-rate 0.3"), (5000, "--learning-rate 0.03"), (90_000, "--max-leaves 8")]
    {
        let test = scratch.draw([rows, 8000], noisy);
        let forecasts = scratch.forecasts(flags, "0.05,0.95");
        let [all, quiet, loud] = [0.0..1.0, 0.0..0.25, 0.75..1.0]
            .map(|range| coverage(&test, &forecasts, |row| range.contains(&row[1])));
        assert!(
            (all - 0.9).abs() < 0.025 && (quiet - 0.9).abs() < 0.05 && (loud - 0.9).abs() < 0.05,
            "{flags}: {all}, {quiet}, {loud}"
        );
    }
}

#[test]
fn forecasts_scale_with_the_units_and_keep_the_means_of_the_leaves() {
    let scratch = Scratch::empty();
    scratch.draw([1200, 100], noisy);
    let plain = scratch.forecasts("--n-estimators 30", "0.001,0.5,0.9");
    assert_eq!(scratch.means("--n-estimators 30"), Vec::from_iter(plain.iter().map(|row| row[0])));
    for unit in [1e-200, 1e9, 1e250] {
        scratch.draw([1200, 100], |row, draws| unit * noisy(row, draws));
        let scaled = scratch.forecasts("--n-estimators 30", "0.001,0.5,0.9").concat();
        assert_alike(&Vec::from_iter(scaled.iter().map(|value| value / unit)), &plain.concat(), 1e-5);
    }
}

#[test]
fn quantiles_of_a_positive_target_are_positive_and_never_cross() {
    let scratch = Scratch::empty();
    let test = scratch.draw([3000, 2000], |row, draws| (4.0 * row[0] + 1.2 * draws.normal()).exp());
    let levels = Vec::from_iter((1..200).map(|at| (f64::from(at) / 200.0).to_string())).join(",");
    let forecasts = scratch.forecasts("", &format!("1e-12,{levels},0.999999999"));
    assert!(forecasts.iter().all(|forecast| forecast[2] > 0.0 && forecast[2..].is_sorted()));
    assert!((coverage(&test, &scratch.forecasts("", "0.05,0.95"), |_| true) - 0.9).abs() < 0.03);
}

#[test]
fn sparse_counts_get_whole_quantiles_that_are_nearly_the_true_ones() {
    let (scratch, rate) = (Scratch::empty(), |row: &[f64]| (5.0 * row[0] * row[1] - 3.1).exp());
    let test = scratch.draw([20_000, 5000], |row, draws| draws.poisson(rate(row)));
    assert!((0.77..0.83).contains(&mean(test.iter().map(|row| f64::from(row[3] == 0.0)))));
    for flags in ["", "--loss poisson"] {
        let forecasts = scratch.forecasts(flags, "0.05,0.5,0.8,0.95");
        assert!(
            forecasts
                .iter()
                .flat_map(|forecast| &forecast[2..])
                .all(|quantile| quantile.fract() == 0.0 && quantile.is_sign_positive())
        );
        assert!(test.iter().zip(&forecasts).all(|(row, forecast)| rate(row) > 1.0 || forecast[2] == 0.0));
        for (at, level) in [(3, 0.5), (4, 0.8), (5, 0.95)] {
            let pinball = |error: f64| f64::max(level * error, (level - 1.0) * error);
            let found =
                mean(test.iter().zip(&forecasts).map(|(row, forecast)| pinball(row[3] - forecast[at])));
            let least = mean(test.iter().map(|row| pinball(row[3] - poisson_quantile(rate(row), level))));
            assert!(found < 1.1 * least, "{flags} at {level}: {found} against {least}");
        }
    }
}

#[test]
fn with_time_the_intervals_cover_later_days_still() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(5));
    let mut rows = Vec::new();
    for day in 0..600 {
        // Trees learn each day's own level from its other rows, which no later day has.
        let (level, weather) = (draws.normal(), draws.uniform());
        for _ in 0..20 {
            let x = draws.uniform();
            rows.push(vec![day.into(), weather, x, 3.0 * x + level + draws.normal() / 2.0]);
        }
    }
    let test = rows.split_off(400 * 20);
    scratch.write_rows("train.csv", "day,weather,x,y", &rows);
    scratch.write_rows("test.csv", "day,weather,x,y", &test);
    let covered =
        |flags| coverage(&test, &scratch.forecasts(&format!("--ignore day {flags}"), "0.05,0.95"), |_| true);
    let [blind, backtested, validated] = ["", "--time day", "--time day --valid test.csv"].map(covered);
    assert!(
        blind < 0.85 && (backtested - 0.9).abs() < 0.05 && (validated - 0.9).abs() < 0.05,
        "{blind}, {backtested}, {validated}"
    );
    let done = scratch
        .json("pgbm-fit --train train.csv --target y --time day --n-estimators 100 --model model")
        .pop()
        .unwrap();
    assert!(number(&done, "trees") < 100.0 && number(&done, "rmse") > 1.0, "{done}");
}

#[test]
fn the_search_finds_the_family_and_a_better_correlation() {
    let scratch = Scratch::empty();
    scratch.draw([3000, 1000], |row, draws| 3.0 * row[0] - 9.0 - (-draws.uniform().ln()).ln());
    let fit = "pgbm-fit --train train.csv --valid test.csv --target y --model model --n-estimators 100 --max-leaves 4 --learning-rate 0.03 --verbose 1";
    let plain = scratch.json(&format!("{fit} --variance leaves"));
    let searched = scratch.json(&format!("{fit} --variance leaves --optimize-distribution"));
    let Some(family) = searched[1]["distribution"].as_str() else { panic!("{searched:?}") };
    assert!(number(&searched[2], "crps") < 0.97 * number(&plain[1], "crps"));
    assert_eq!(scratch.json("pgbm-inspect --model model --input test.csv")[0]["crps"], searched[2]["crps"]);
    let crps = |flags: &str| number(scratch.json(&format!("{fit} {flags}")).last().unwrap(), "crps");
    let least =
        crps(&format!("--distribution {family} --tree-correlation {}", searched[1]["tree_correlation"]));
    assert_eq!(least, number(&searched[2], "crps"));
    assert!(
        ["gumbel --tree-correlation 0.02", "laplace --tree-correlation 0"]
            .iter()
            .all(|other| crps(&format!("--distribution {other}")) > least)
    );
    assert!(
        crps("--optimize-distribution") <= crps("--distribution gumbel")
            && crps("--distribution gumbel") < crps("--distribution normal")
    );
    let normal = &scratch.forecasts("--distribution normal", "0.975")[0];
    assert_alike(&normal[2..], &[normal[0] + 1.959_963_984_540_054 * normal[1]], 1e-12);
}

#[test]
fn a_logistic_model_forecasts_zero_or_one_and_tiny_tables_work() {
    let scratch = Scratch::empty();
    scratch.draw([500, 50], |row, draws| f64::from(draws.uniform() < row[0]));
    for forecast in scratch.forecasts("--loss logistic", "0.3") {
        assert_alike(
            &forecast[1..],
            &[(forecast[0] * (1.0 - forecast[0])).sqrt(), f64::from(forecast[0] > 0.7)],
            1e-12,
        );
    }
    for (rows, loss) in [1, 2, 3, 70].into_iter().zip(["huber", "poisson", "absolute", "squared"]) {
        scratch.draw([rows, 2], |row, _| row[0]);
        assert!(
            scratch
                .forecasts(&format!("--loss {loss}"), "0.01,0.99")
                .iter()
                .all(|forecast| forecast[2] <= forecast[3])
        );
        scratch.draw([rows, 2], |_, _| 7.5);
        assert_alike(
            &scratch.forecasts(&format!("--loss {loss}"), "0.01,0.99")[0],
            &[7.5, 0.0, 7.5, 7.5],
            1e-12,
        );
    }
}

#[test]
fn the_largest_forecasts_of_a_skewed_target_are_covered_too() {
    let scratch = Scratch::empty();
    let test = scratch.draw([8000, 20_000], |row, draws| (0.2 - draws.uniform().ln()) / (row[0] + 0.002));
    let covered = coverage(
        &test,
        &scratch.forecasts("--loss gamma --max-leaves 4 --min-data-in-leaf 20", "0.05,0.95"),
        |row| row[0] < 0.015,
    );
    assert!(covered > 0.82, "{covered}");
}
