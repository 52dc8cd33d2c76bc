//! A fit without `--n-estimators`, which chooses its own trees.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::drawn::{Row, mean};
use crate::scratch::{CREDIT, Scratch, number};

const FIT: &str = "pgbm-fit --train train.csv --target Price";

impl Scratch {
    /// A folder whose `train.csv` has so many `rows` of the credit table, and `test.csv` the others.
    pub fn credit_split(rows: usize) -> Self {
        let (scratch, lines) = (Self::empty(), Vec::from_iter(CREDIT.split_inclusive('\n')));
        scratch.write("train.csv", lines[..=rows].concat());
        scratch.write("test.csv", lines[0].to_owned() + &lines[rows + 1..].concat());
        scratch
    }

    /// The scores on `test.csv` of the model that a `pgbm-fit` line without `--model` writes.
    #[track_caller]
    pub fn scores(&self, fit: &str) -> Value {
        self.model(fit);
        self.json("pgbm-inspect --model model --input test.csv").remove(0)
    }
}

fn of_event<'a>(lines: &'a [Value], event: &'a str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["event"] == event).collect()
}

#[test]
fn it_beats_a_plain_run_on_rows_that_it_never_saw() {
    let scratch = Scratch::credit_split(1500);
    for (target, score) in [("Status", "log_loss"), ("Price", "crps")] {
        let fit = |flags| format!("pgbm-fit --train train.csv --target {target} {flags}");
        let [plain, chosen] =
            ["--n-estimators 100", ""].map(|flags| number(&scratch.scores(&fit(flags)), score));
        assert!(chosen < 0.99 * plain, "{target}: {chosen} against {plain}");
    }
    let covered = number(&scratch.json("pgbm-inspect --model model --input test.csv")[0], "coverage");
    assert!((covered - 0.9).abs() < 0.025, "{covered}");
}

#[test]
fn it_keeps_what_was_given_and_tells_the_rest() {
    let scratch = Scratch::credit_split(600);
    let lines =
        scratch.json(&format!("{FIT} --valid test.csv --learning-rate 0.2 --max-leaves 4 --model model"));
    let (chosen, progress, done) =
        (of_event(&lines, "chosen"), of_event(&lines, "progress"), &lines[lines.len() - 1]);
    assert!(chosen.iter().all(|line| line["learning_rate"] == 0.2 && line["max_leaves"] == 4), "{chosen:?}");
    assert_eq!(chosen.iter().map(|line| number(line, "weight")).sum::<f64>(), 1.0);
    let trees = chosen.iter().map(|line| number(line, "members") * number(line, "n_estimators"));
    assert_eq!(trees.sum::<f64>(), number(done, "trees"));
    // A pruner sees a curve that only falls.
    assert!(progress.is_sorted_by(|one, next| number(one, "trees") < number(next, "trees")
        && number(one, "rmse") >= number(next, "rmse")));
    assert!(progress[progress.len() - 1]["seconds_left"].is_number());
    assert_eq!(scratch.json("pgbm-inspect --model model --input test.csv")[0]["crps"], done["crps"]);

    let dump = &scratch.json("pgbm-inspect --model model --dump --report page")[0];
    assert_eq!(dump["trees"].as_array().unwrap().len() as f64, number(done, "trees"));
    assert_eq!(dump["history"]["choices"][0]["shape"], chosen[0]["shape"]);
    assert_eq!(scratch.json("pgbm-inspect --model model --importance split")[0]["feature"], "Amount");
}

#[test]
fn threads_instructions_and_ranks_change_no_byte() {
    let scratch = Scratch::credit_split(300);
    for flags in
        ["--categorical Age --weight Time", "--target Home --max-leaves 4 --ignore Price", "--time Seniority"]
    {
        let fit = format!(
            "{} {flags}",
            if flags.contains("--target") { "pgbm-fit --train train.csv" } else { FIT }
        );
        let expected = scratch.model(&format!("{fit} --threads 1"));
        assert!(scratch.model(&format!("{fit} --threads 3 --simd portable")) == expected, "{flags}");
        #[cfg(feature = "mpi")]
        assert!(scratch.model(&format!("mpirun -n 2 {fit} --threads 1")) == expected, "{flags}");
    }
}

#[test]
fn stopped_again_and_again_it_ends_in_the_same_bytes() {
    let scratch = Scratch::credit_split(2000);
    let fit = format!("{FIT} --threads 1 --categorical Age");
    // Among the pilots, and then on the folds.
    for every in [5, 200] {
        let (exit, _) =
            scratch.start(&format!("{fit} --report-every {every} --model model")).signal(Signal::SIGUSR1);
        assert_eq!(exit, Some(75));
    }
    let lines = scratch.json(&format!("{fit} --model model"));
    assert!(lines[1]["event"] == "resumed" && number(&lines[2], "trees") > 200.0, "{lines:?}");
    assert!(scratch.read("model") == scratch.model(&fit));
}

#[test]
fn a_released_checkpoint_goes_on_as_a_plain_run() {
    let scratch = Scratch::new();
    let resumed = |flags: &str| {
        let fit = "pgbm-fit --train credit.csv --target Price --max-leaves 2 --loss huber";
        scratch.model(&format!("cp $TESTDATA/credit-v2.checkpoint model.checkpoint; {fit} {flags}"))
    };
    assert!(resumed("") == resumed("--n-estimators 100") && !scratch.path("model.set-aside").exists());
}

#[test]
fn the_few_rows_of_a_rare_code_get_their_own_level() {
    let scratch = Scratch::empty();
    let row = |at: u32| if at < 25 { vec![-999.0, 50.0] } else { vec![f64::from(at), 0.0] };
    scratch.write("test.csv", "amount\n-999\n1000\n");
    // The larger table has one fold of an eighth, in which each seed puts other groups. Their count is an estimate.
    for (rows, seeds) in [(15_000, 0..4), (80_000, 0..8)] {
        scratch.write_rows("train.csv", "amount,y", &Vec::from_iter((0..rows).map(row)));
        for seed in seeds {
            let forecasts = scratch.chosen_forecasts(&format!("--seed {seed} --max-leaves 2"), "0.5");
            let ([rare, _, median], [usual, _, zero]) = (&forecasts[0][..], &forecasts[1][..]) else {
                panic!()
            };
            assert!(*rare > 49.0 && *median > 45.0 && *usual < 1.0 && *zero == 0.0, "{seed}: {forecasts:?}");
        }
    }
}

#[test]
fn noise_gets_no_trees_to_speak_of() {
    let scratch = Scratch::empty();
    scratch.draw([1000, 1000], |_, draws| draws.normal());
    let spread = mean(scratch.chosen_forecasts("", "0.5").iter().map(|row| row[0] * row[0])).sqrt();
    assert!(spread < 0.1, "{spread}");
    scratch.draw([50, 1], |_, _| 7.0);
    assert_eq!(scratch.chosen_forecasts("", "0.5"), [[7.0, 0.0, 7.0]]);
}

#[test]
fn the_average_keeps_to_a_direction_and_to_the_level_of_a_loss() {
    let scratch = Scratch::empty();
    let test =
        scratch.draw([1500, 2000], |row, draws| 3.0 * row[0] + (12.0 * row[0]).sin() + draws.normal() / 2.0);
    let forecasts = scratch.chosen_forecasts("--loss quantile --quantile 0.8", "0.5");
    let below = mean(test.iter().zip(forecasts).map(|(row, forecast)| f64::from(row[3] < forecast[0])));
    assert!((below - 0.8).abs() < 0.04, "{below}");

    let line: Vec<Row> = (0..200).map(|at| vec![f64::from(at) / 200.0, 0.5, 0.5, 0.0]).collect();
    scratch.write_rows("test.csv", "a,b,c,y", &line);
    let means = Vec::from_iter(
        scratch.chosen_forecasts("--monotone-constraints a=1", "0.5").iter().map(|row| row[0]),
    );
    assert!(means.is_sorted() && means[199] > means[0] + 1.0, "{means:?}");
}
