//! Forecasts beside what came, and beside what the table was generated from.

use std::collections::HashMap;

use crate::scratch::{FIT, FORECAST, Scratch, list, mean, number, place};

#[test]
fn it_beats_seasonal_naive_and_intervals_hold_for_series_and_sums() {
    let scratch = Scratch::sales(12, 1380);
    scratch.exits(0, "mv sales.csv all.csv");
    let (sold, mut hits) = (scratch.sold("all.csv"), HashMap::<_, Vec<f64>>::new());
    // A season's errors are shared by all series, so one model's coverage is off by up to a tenth. These are three.
    for (days, since_training) in
        [600, 800, 1100].into_iter().flat_map(|first| (first..).step_by(28).zip(0..10))
    {
        let history = format!("head -n $((24 * {days} + 1)) all.csv >sales.csv");
        if since_training == 0 {
            let done = scratch.json(&format!("{history}; {FIT} --model model")).pop().unwrap();
            assert!(number(&done, "loss") < 0.6 * number(&done, "naive_loss"), "{done}");
            assert!((number(&done, "coverage") - 0.8).abs() < 0.03, "{done}");
        }
        let forecast = "pgbm-forecast --model model --history sales.csv --future all.csv --sum-by store --sum-by brand --total";
        for flag in ["", "--cumulative"] {
            let mut so_far = 0.0;
            for line in scratch.json(&format!("{history}; {forecast} --quantiles 0.1,0.9 {flag}")) {
                so_far =
                    sold[&place(&line)] + if flag.is_empty() || line["step"] == 1 { 0.0 } else { so_far };
                let ([low, high], is_sum) =
                    (list(&line, "quantiles").try_into().unwrap(), line["series"]["item"].is_null());
                // A count on an end counts half.
                let hit = f64::from(low < so_far && so_far < high)
                    .midpoint(f64::from(low <= so_far && so_far <= high));
                hits.entry((is_sum, flag)).or_default().push(hit);
            }
        }
    }
    for (kind, hits) in hits {
        let covered = mean(hits);
        assert!((covered - 0.8).abs() < 0.05, "{kind:?}: {covered}");
    }

    // Paths give the spread that the intervals have, which is far more than that of independent series.
    let lines = scratch.json(
        "pgbm-forecast --model model --history all.csv --future plan.csv --total --samples 300 --horizon 3",
    );
    let (series, total) = (Vec::from_iter(lines.iter().step_by(3).take(24)), &lines[72]);
    let summed =
        Vec::from_iter((0..300).map(|at| series.iter().map(|line| list(line, "samples")[at]).sum::<f64>()));
    assert_eq!(summed, list(total, "samples"));
    let (middle, apart) = (
        mean(summed.iter().copied()),
        series.iter().map(|line| number(line, "sd").powi(2)).sum::<f64>().sqrt(),
    );
    let spread = mean(summed.iter().map(|sum| (sum - middle).powi(2))).sqrt();
    assert!(
        (middle / number(total, "mean") - 1.0).abs() < 0.03
            && (spread / number(total, "sd") - 1.0).abs() < 0.15,
        "{total}"
    );
    assert!(spread > 1.15 * apart, "{spread} {apart}");

    // A promotion doubles the sales, and so adds half of them beside a day without one.
    let totals = [0, 1].map(|promo| {
        let plan = format!("awk -F, -v OFS=, 'NR > 1 {{ $4 = {promo} }} 1' plan.csv");
        let forecast =
            "pgbm-forecast --model model --history all.csv --future - --total --cumulative --explain";
        let line = scratch.json(&format!("{plan} | {forecast}")).pop().unwrap();
        (number(&line, "mean"), number(&line["contributions"], "promo"))
    });
    assert!((totals[1].0 / totals[0].0 - 2.0).abs() < 0.2, "{totals:?}");
    assert!(((totals[1].1 - totals[0].1) / (totals[1].0 - totals[0].0) - 1.0).abs() < 0.2, "{totals:?}");
}

#[test]
fn trend_and_season_go_on_in_short_series() {
    let truth = |series: usize, t: usize| {
        let (level, season) = (100.0 + (series + 2) as f64 * t as f64, [-0.2, 0.1, 0.3, -0.2][t % 4]);
        [level * (1.0 + season), level + 50.0 * season, 500.0 - level][series]
    };
    let row =
        |series, t: usize| format!("s{series},{t},{}\n", truth(series, t) + (t * t % 7) as f64 / 3.0 - 0.7);
    let rows = String::from_iter((0..3).flat_map(|series| (0..24).map(move |t| row(series, t))));
    for (at, line) in Scratch::empty().forecasts(&rows, "--season 4 --horizon 8").iter().enumerate() {
        assert!((number(line, "mean") / truth(at / 8, 24 + at % 8) - 1.0).abs() < 0.03, "{line}");
    }
}

#[test]
fn a_wild_cell_does_not_hide_the_effect_of_a_known_column() {
    let (scratch, price) = (Scratch::empty(), |t: usize| 2.0 + (t * t % 11) as f64 / 10.0);
    let fit = "pgbm-fit --train t.csv --target y --time t --known price --horizon 6 --model model >&2";
    for wild in [["inf"; 2], ["9999"; 2], ["-999", "250"], ["-inf", "9999"]] {
        let row = |t: usize| {
            let sold =
                if t < 60 { (200.0 - 50.0 * price(t) + (t % 3) as f64).to_string() } else { String::new() };
            format!(
                "{t},{},{sold}\n",
                if t % 25 == 20 { wild[t / 25].to_owned() } else { price(t).to_string() }
            )
        };
        scratch.write("t.csv", format!("t,price,y\n{}", String::from_iter((0..66).map(row))));
        for (t, line) in
            (60..).zip(scratch.json(&format!("{fit}; pgbm-forecast --model model --history t.csv")))
        {
            assert!((number(&line, "mean") - (201.0 - 50.0 * price(t))).abs() < 4.0, "{wild:?}: {line}");
        }
    }
}

#[test]
fn odd_series_get_forecasts_within_their_support() {
    let noisy = |t: usize| 20 + (t * t * t % 1009) % 9;
    let mut rows = String::from_iter((0..6).flat_map(|series| {
        (0..100).map(move |t| format!("usual{series},{t},{}\n", noisy(t + 100 * series)))
    }));
    rows.extend(
        (0..100).map(|t| format!("constant,{t},7\nzeros,{t},0\nrare,{t},{}\n", 3 * usize::from(t % 17 == 3))),
    );
    rows.extend(
        (0..40).map(|t| format!("ended,{t},{0}\nlate,{1},{0}\ngaps,{2},{0}\n", noisy(t), t + 60, 5 * t / 2)),
    );
    rows += "three,97,50\nthree,98,52\nthree,99,51\none,99,1000\n";
    let lines = Scratch::empty().forecasts(&rows, "--horizon 5");
    assert_eq!(lines.len(), 14 * 5);
    for line in &lines {
        let (quantiles, own) = (list(line, "quantiles"), number(line, "mean"));
        assert!(
            quantiles.is_sorted()
                && quantiles.iter().all(|quantile| *quantile >= 0.0 && quantile.fract() == 0.0),
            "{line}"
        );
        assert_eq!(number(line, "time"), 99.0 + number(line, "step"));
        let (expected, leeway) = match &*place(line).0 {
            "constant" => (7.0, 0.3),
            "zeros" | "rare" => (0.1, 0.4),
            "three" => (51.0, 3.0),
            "one" => (1000.0, 300.0),
            _ => (24.0, 6.0),
        };
        assert!(
            (own - expected).abs() < leeway && quantiles[0] <= expected && quantiles[2] >= expected.floor(),
            "{line}"
        );
    }
    let alone = Scratch::empty().forecasts("a,1,-2.5\na,2,-1.5\na,3,-2\n", "--horizon 2");
    assert!(
        alone
            .iter()
            .map(|line| list(line, "quantiles"))
            .all(|own| own[0] < -2.3 && own[2] > -1.7 && own[2] < 3.0),
        "{alone:?}"
    );
}

#[test]
fn series_that_repeat_themselves_exactly_leave_the_intervals_of_others_alone() {
    // Evenly spread from 90 to 110, so that 80% intervals are 16 wide, and those of a sum of four steps about 30.
    let noisy = |at: usize| 90.0 + (at * at * at % 10007 % 1000) as f64 / 50.0;
    let row = |series: usize, t: usize| match series % 5 {
        0 => format!("noisy{series},{t},{}\n", noisy(100 + 120 * series + t)),
        1 | 2 => format!("constant{series},{t},{series}\n"),
        3 => format!("periodic{series},{t},{}\n", 1 + series + t % 4),
        _ => format!("fee{series},{t},{}\n", if t < 3 * series { 20 } else { 25 }),
    };
    let scratch = Scratch::empty();
    scratch.forecasts(
        &String::from_iter((0..40).flat_map(|series| (0..120).map(move |t| row(series, t)))),
        "--season 4 --horizon 4",
    );
    for (flag, kind, least, most) in
        [("", "noisy", 14.0, 19.0), ("--cumulative", "noisy", 24.0, 38.0), ("", "constant", 0.0, 0.01)]
    {
        let lines =
            scratch.json(&format!("pgbm-forecast --model model --history t.csv --quantiles 0.1,0.9 {flag}"));
        let own = lines.iter().filter(|line| line["step"] == 4 && place(line).0.starts_with(kind));
        let width = mean(own.map(|line| list(line, "quantiles")).map(|ends| ends[1] - ends[0]));
        assert!((least..most).contains(&width), "{kind} {flag}: {width}");
    }
}

#[test]
fn a_new_series_is_forecast_as_its_like_is() {
    let scratch = Scratch::with_model();
    let lines = scratch.json(&format!("sed -i s/item2/new/ sales.csv plan.csv; {FORECAST}"));
    let former = scratch.json(&format!("sed -i s/new/item2/ sales.csv plan.csv; {FORECAST}"));
    let level = |lines: &[serde_json::Value], item: &str| {
        mean(lines.iter().filter(|line| line["series"]["item"] == item).map(|line| number(line, "mean")))
    };
    assert!((level(&lines, "new") / level(&former, "item2") - 1.0).abs() < 0.1);
}

#[test]
fn the_gate_passes_like_data_and_no_model_of_a_broken_table() {
    let scratch = Scratch::sales(6, 200);
    let gate = "(cat sales.csv; tail -n +2 later.csv) | pgbm-inspect --model new --against model --input -";
    let fit = |model: &str, change: &str| {
        format!(
            "awk -F, -v OFS=, 'NR > 1 {{ {change} }} 1' sales.csv | {} --model {model} >&2",
            FIT.replace("sales.csv", "-")
        )
    };
    assert_eq!(scratch.json(&format!("{}; {gate}", fit("new", "")))[0]["verdict"], "no_old_model");
    let passed = &scratch.json(&format!("mv new model; {}; {gate}", fit("new", "if (NR % 31 == 0) next")))[0];
    assert!(passed["verdict"] == "passed" && passed["rows"] == 12 * 28, "{passed}");
    let (_, message) = scratch.exits(4, &format!("{}; {gate}", fit("new", "$6 = int($6 * 2 ^ (NR / 240))")));
    assert!(message.contains("the new model is worse"), "{message}");
    scratch.refuses(
        "pgbm-inspect --model model --drift --input sales.csv",
        "--drift is not for a model of series",
    );
    assert!(
        scratch
            .exits(0, "pgbm-inspect --model model --input sales.csv")
            .1
            .contains("training has seen its latest times")
    );
}
