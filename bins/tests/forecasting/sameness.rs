//! What must change neither a model nor a forecast.

use nix::sys::signal::Signal;

use crate::scratch::{FIT, FORECAST, Scratch, list, number};

#[test]
fn threads_ranks_and_the_order_of_rows_change_no_byte() {
    let scratch = Scratch::with_model();
    let (expected, fit) = (scratch.read("model"), format!("{FIT} --n-estimators 8 --model model"));
    let by_series = "(head -n 1 sales.csv; tail -n +2 sales.csv | sort -t, -k3r) >sorted.csv";
    let mut lines = vec![
        format!("{fit} --threads 3 --simd portable"),
        format!("{by_series}; {}", fit.replace("sales.csv", "sorted.csv")),
    ];
    if cfg!(feature = "mpi") {
        // Five ranks leave some without a series, and one has an empty shard.
        let shards = "head -n 300 sales.csv >part0; : >part1; sed 2,300d sales.csv >part2";
        lines.push(format!("mpirun -n 5 {fit} --threads 1"));
        lines.push(format!("{shards}; mpirun -n 3 {} --threads 1", fit.replace("sales.csv", "'part{rank}'")));
    }
    for line in lines {
        scratch.exits(0, &format!("rm model; {line}"));
        assert!(scratch.read("model") == expected, "{line}");
    }
    let all = format!("{FORECAST} --total --samples 2 --explain");
    assert!(
        scratch.json(&all)
            == scratch
                .json(&format!("{} --threads 3 --simd portable", all.replace("sales.csv", "sorted.csv")))
    );
}

#[test]
fn stopped_again_and_again_it_ends_in_the_same_bytes() {
    let scratch = Scratch::sales(6, 300);
    let fit = format!("{FIT} --threads 1 --n-estimators 25 --model");
    for every in [10, 110] {
        assert_eq!(
            scratch.start(&format!("{fit} model --report-every {every}")).signal(Signal::SIGUSR1).0,
            Some(75)
        );
    }
    let lines = scratch.json(&format!("{fit} model"));
    assert!(lines[1]["event"] == "resumed" && number(&lines[2], "trees") > 110.0, "{lines:?}");
    scratch.exits(0, &format!("{fit} whole && cmp model whole && test ! -e model.checkpoint"));

    assert_eq!(scratch.start(&format!("{fit} model")).signal(Signal::SIGUSR1).0, Some(75));
    assert!(
        scratch.exits(0, &format!("sed -i '2s/$/1/' sales.csv; {fit} model")).1.contains("starting afresh")
    );
}

#[test]
fn a_later_value_cannot_change_an_earlier_forecast() {
    // In a backtest the later values are there. Raised, they must move each forecast's error and nothing else.
    let scratch = Scratch::with_model();
    let score = |rise: u32| {
        let table = format!("(cat sales.csv; awk -F, -v OFS=, 'NR > 1 {{ $6 += {rise}; print }}' later.csv)");
        number(&scratch.json(&format!("{table} | pgbm-inspect --model model --input -"))[0], "crps")
    };
    assert!((score(2000) - score(1000) - 1000.0).abs() < 1e-6);
    // Nor does a plan count beyond the horizon.
    let longer = "(cat plan.csv; sed -n '2,9s/^2024/2025/p' plan.csv)";
    let beyond = scratch.json(&format!("{longer} | {}", FORECAST.replace("plan.csv", "-")));
    assert!(beyond == scratch.json(FORECAST));
}

#[test]
fn a_unit_changes_only_the_unit() {
    let means = |unit: f64| {
        let row = |at: u32| {
            format!("s{},{},{:e}\n", at % 5, at / 5, unit * (10.5 + f64::from(at * at % 13 + at / 40)))
        };
        let lines =
            Scratch::empty().forecasts(&String::from_iter((0..600).map(row)), "--horizon 3 --n-estimators 3");
        Vec::from_iter(lines.iter().flat_map(|line| list(line, "quantiles")).map(|quantile| quantile / unit))
    };
    let expected = means(1.0);
    for unit in [2f64.powi(-600), 2f64.powi(-20)] {
        assert!(
            means(unit).iter().zip(&expected).all(|(own, expected)| (own / expected - 1.0).abs() < 1e-6),
            "{unit}"
        );
    }
}

#[test]
fn stored_files_of_format_1_still_serve() {
    let scratch = Scratch::sales(2, 100);
    let lines = scratch.json(&FORECAST.replace("--model model", "--total --model $TESTDATA/sales-v1.model"));
    let expected = muster_testing::shell::json_lines(include_str!("../../../testdata/sales-v1.jsonl"));
    assert!(lines.iter().step_by(13).eq(&expected));
    let fit = format!("{FIT} --n-estimators 4 --max-leaves 4 --model model");
    let lines = scratch.json(&format!("cp $TESTDATA/sales-v1.checkpoint model.checkpoint; {fit}"));
    assert_eq!(lines[1]["event"], "resumed");
    scratch.exits(0, "cmp model $TESTDATA/sales-v1.model");
}
