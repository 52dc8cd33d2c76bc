//! What `pgbm-fit` learns, and what it prints.

use muster_boost::Simd;

use crate::drawn::assert_alike;
use crate::scratch::{CREDIT, Scratch, csv, generated, number, safetensors};

#[test]
fn forecasts_follow_the_recursion_worked_by_hand() {
    // The start is 7. Tree 1 sees gradients {7, 5} and {-3, -9}: steps of ∓3, and variances 2 and 18 times 0.5².
    // Tree 2 sees {4, 2} and {0, -6}: steps of ∓1.5, and the same variances v. In all, v + v - 2 × 0.25 × v.
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,y\n1,0\n1,2\n2,10\n2,16\n");
    scratch.model(
        "pgbm-fit --train t.csv --target y --n-estimators 2 --learning-rate 0.5 --reg-lambda 0 \
         --min-data-in-leaf 2 --tree-correlation 0.25",
    );
    let lines = scratch.json("pgbm-predict --model model --input t.csv");
    for (line, mean, variance) in [(&lines[0], 2.5, 0.75), (&lines[3], 11.5, 6.75)] {
        assert_eq!(number(line, "mean"), mean);
        assert!((number(line, "sd").powi(2) - variance).abs() < 1e-12, "{line}");
    }
}

#[test]
fn stops_early_and_reports_the_score_of_the_model_it_keeps() {
    let scratch = Scratch::new();
    scratch.exits(0, "head -n 3501 credit.csv > train.csv && sed 2,3501d credit.csv > valid.csv");
    let events = scratch.json(
        "pgbm-fit --train train.csv --valid valid.csv --target Price --model model --max-leaves 8 \
         --n-estimators 5000 --early-stopping-rounds 15 --report-every 1 --variance leaves",
    );
    let [start, progress @ .., done] = &events[..] else { panic!("{events:?}") };
    assert_eq!(start["categorical"], serde_json::json!(["Status", "Home", "Marital", "Records", "Job"]));
    let best = progress.iter().min_by(|a, b| number(a, "rmse").total_cmp(&number(b, "rmse"))).unwrap();
    assert_eq!((&done["event"], &done["trees"]), (&"done".into(), &best["trees"]));
    assert_eq!(progress.len() as f64, number(done, "trees") + 15.0);
    assert!(number(done, "rmse") < 0.7 * number(&progress[0], "rmse"), "{done}");

    let score = &scratch.json("pgbm-inspect --model model --input valid.csv")[0];
    assert_eq!(score["rows"], 954);
    for field in ["rmse", "crps", "coverage"] {
        assert_eq!((&score[field], &best[field]), (&done[field], &done[field]));
    }
}

#[test]
fn threads_and_instruction_sets_change_no_byte() {
    let scratch = Scratch::new();
    let mut outlier = generated(30_000, 3);
    outlier[7][3] = 1e9;
    scratch.write("long", safetensors(&generated(30_000, 20)));
    scratch.write("wide", safetensors(&generated(500, 400)));
    scratch.write("outlier", safetensors(&outlier));
    for flags in [
        "--train long",
        "--train long --bagging-fraction 0.6 --feature-fraction 0.7 --max-bin 1000",
        "--train wide --max-leaves 8",
        "--train outlier",
        "--train credit.csv --target Price",
    ] {
        let outcome = |machine: &str| {
            let model = scratch.model(&format!("pgbm-fit {flags} --n-estimators 6 {machine}"));
            let input = flags.split(' ').nth(1).unwrap();
            (
                model,
                scratch.exits(0, &format!("pgbm-predict --model model --input {input} {machine} | cksum")),
            )
        };
        let expected = outcome("--threads 1");
        for (simd, threads) in Simd::available().into_iter().zip([3, 2, 1]) {
            assert!(
                outcome(&format!("--simd {} --threads {threads}", simd.name())) == expected,
                "{flags} {simd:?}"
            );
        }
    }
}

#[test]
fn the_units_and_the_offset_of_the_target_do_not_matter() {
    let scratch = Scratch::new();
    let forecasts = |unit: f64, offset: f64| -> Vec<[f64; 2]> {
        let mut rows = generated(600, 3);
        rows.iter_mut().for_each(|row| row[3] = row[3] * unit + offset);
        scratch.write("t.csv", csv(&rows));
        let done = scratch
            .json("pgbm-fit --train t.csv --valid t.csv --target y --model model --max-leaves 4")
            .pop()
            .unwrap();
        assert!((0.01..0.2).contains(&(number(&done, "crps") / unit)), "{done}");
        let lines = scratch.json("pgbm-predict --model model --input t.csv");
        lines.iter().map(|line| [(number(line, "mean") - offset) / unit, number(line, "sd") / unit]).collect()
    };
    let expected = forecasts(1.0, 0.0);
    for (unit, offset) in [(1e250, 0.0), (1e-250, 0.0), (1.0, 1e9)] {
        for (found, expected) in forecasts(unit, offset).as_flattened().iter().zip(expected.as_flattened()) {
            assert!((found - expected).abs() < 1e-4, "{found} is not {expected} at {unit}, {offset}");
        }
    }
}

#[test]
fn learns_where_missing_cells_and_categories_go() {
    let scratch = Scratch::new();
    let rows = [("1", "a", 0), ("2", "b", 5), ("3", "c", 10), ("", "d", 15), ("NA", "a", 10), ("3", "d", 15)];
    let text: String = rows.iter().map(|(x, word, y)| format!("{x},{word},{y}\n")).collect();
    scratch.write("t.csv", format!("x,word,y\n{}", text.repeat(20)));
    scratch.model("pgbm-fit --train t.csv --target y --learning-rate 0.5");
    for (line, (_, _, y)) in scratch.json("pgbm-predict --model model --input t.csv").iter().zip(rows) {
        assert!((number(line, "mean") - f64::from(y)).abs() < 1e-6, "{line} is not {y}");
    }
}

#[test]
fn takes_one_row_a_constant_target_and_an_empty_column() {
    let scratch = Scratch::new();
    for rows in ["1,,0.1\n", "1,,0.1\n2,,0.1\n3,,0.1\n"] {
        scratch.write("t.csv", format!("x,empty,y\n{rows}"));
        scratch.model("pgbm-fit --train t.csv --valid t.csv --target y --bagging-fraction 0.3");
        let line = &scratch.json("pgbm-predict --model model --input t.csv")[0];
        assert!((number(line, "mean") - 0.1).abs() < 1e-15 && number(line, "sd") < 1e-15, "{line}");
    }
}

#[test]
fn leaves_out_rows_without_a_target_and_says_so() {
    let scratch = Scratch::new();
    scratch.write("t.csv", CREDIT.replace(",846\n", ",NA\n"));
    let gaps = CREDIT.matches(",846\n").count();
    let (stdout, stderr) =
        scratch.exits(0, "pgbm-fit --train t.csv --target Price --model model --n-estimators 1");
    assert!(stdout.contains(&format!("\"rows\":{}", 4454 - gaps)), "{stdout}");
    assert!(stderr.contains(&format!("{gaps} row(s) without a value for \"Price\"")), "{stderr}");
}

#[test]
fn takes_the_flags_of_pgbms_template() {
    let scratch = Scratch::new();
    let fit = "pgbm-fit --train credit.csv --target Price --variance leaves";
    let expected = scratch.model(&format!("{fit} --n-estimators 3 --max-leaves 5 --learning-rate 0.3"));
    for switch in ["False", "True"] {
        let flags = format!("--n_estimators 3 --max_leaves=5 --learning_rate 0.3 -v 1 --checkpoint {switch}");
        scratch.write(switch, "a file of the user's");
        assert!(scratch.model(&format!("{fit} {flags}")) == expected);
        assert_eq!(scratch.read(switch), b"a file of the user's");
    }
}

#[test]
fn a_rare_code_is_told_from_the_amounts_beside_it() {
    let scratch = Scratch::empty();
    scratch.write("test.csv", "amount\n-999\n0.1\n");
    // The larger table has its bins from a sample.
    for rows in [20_000, 300_000] {
        let row =
            |at: u32| if at < 12 { vec![-999.0, 100.0] } else { vec![f64::from(at % 9973) / 99.0, 0.0] };
        scratch.write_rows("train.csv", "amount,y", &Vec::from_iter((0..rows).map(row)));
        let means = scratch.means("--n-estimators 5 --learning-rate 1 --max-leaves 2");
        assert!(means[0] > 99.0 && means[1] < 1.0, "{rows}: {means:?}");
    }
}

#[test]
fn a_mean_keeps_to_the_side_of_zero_that_all_targets_are_on() {
    let scratch = Scratch::empty();
    let means = |offset: f64| {
        scratch.draw([1500, 500], |row, draws| offset + f64::from(draws.uniform() < row[0].powi(4)));
        scratch.means("")
    };
    let (free, bounded) = (means(-10.0), means(0.0));
    assert!(free.iter().any(|&mean| mean < -10.0) && free.iter().any(|&mean| mean > -9.0));
    assert_alike(&bounded, &Vec::from_iter(free.iter().map(|mean| (mean + 10.0).clamp(0.0, 1.0))), 1e-6);
}

#[test]
fn the_seed_decides_the_bags() {
    let scratch = Scratch::new();
    let model = |seed| {
        scratch.model(&format!(
            "pgbm-fit --train credit.csv --target Price --n-estimators 2 --bagging-fraction 0.5 --seed {seed}"
        ))
    };
    assert!(model(1) == model(1) && model(1) != model(2));
}
