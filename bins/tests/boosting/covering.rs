//! Intervals must hold new rows where the training rows are not independent: in time, in copies and in groups.

use crate::calibrating::coverage;
use crate::drawn::{Draws, Row, mean};
use crate::scratch::{Scratch, number};

impl Scratch {
    /// The forecasts of `test`, after training on `train`, and the share of its targets in their 90% intervals.
    fn cover(&self, header: &str, [train, test]: [&[Row]; 2], flags: &str) -> (Vec<Row>, f64) {
        self.write_rows("train.csv", header, train);
        self.write_rows("test.csv", header, test);
        let forecasts = self.chosen_forecasts(flags, "0.05,0.95");
        let covered = coverage(test, &forecasts, |_| true);
        (forecasts, covered)
    }
}

/// Ten rows of `day`, `size` and `y` for each day.
fn days(count: u32, level: impl Fn(f64) -> f64, draws: &mut Draws) -> Vec<Row> {
    let row = |at: u32| {
        let (day, size) = (f64::from(at / 10), draws.uniform());
        vec![day, size, level(day) + 10.0 * size + 2.0 * draws.normal()]
    };
    (0..10 * count).map(row).collect()
}

#[test]
fn after_a_step_a_trend_or_a_season_the_intervals_hold_their_means_and_later_targets() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(21));
    type Case = (&'static str, fn(f64) -> f64);
    let cases: [Case; 6] = [
        ("a late step up", |day| 50.0 * f64::from(day > 170.0)),
        ("a late step down", |day| -50.0 * f64::from(day > 170.0)),
        ("an early step", |day| 50.0 * f64::from(day > 130.0)),
        ("a trend", |day| 0.3 * day),
        ("a trend that turns", |day| -0.3 * (day - 200.0).abs()),
        ("a season", |day| 20.0 * (day / 25.0).sin()),
    ];
    for (name, level) in cases {
        let rows = days(220, level, draws);
        let (forecasts, covered) = scratch.cover("day,size,y", [&rows[..2000], &rows[2000..]], "--time day");
        assert!(forecasts.iter().all(|row| row[2] < row[0] && row[0] < row[3]), "{name}");
        assert!(covered >= 0.85, "{name}: {covered}");
        // The model itself has learnt the latest level, whatever the backtests made of it.
        let found =
            mean(forecasts.iter().zip(&rows[2000..]).map(|(forecast, row)| forecast[0] - 10.0 * row[1]));
        assert!((found - level(198.0)).abs() < 2.5, "{name}: {found}");
    }
}

#[test]
fn without_drift_the_backtests_widen_nothing_whatever_the_loss_aims_at() {
    let scratch = Scratch::empty();
    let rows = days(600, |_| 0.0, &mut Draws(22));
    for loss in ["squared", "quantile --quantile 0.9"] {
        let flags = format!("--time day --max-leaves 4 --loss {loss}");
        let (forecasts, covered) = scratch.cover("day,size,y", [&rows[..4000], &rows[4000..]], &flags);
        // The noise alone needs 6.6.
        let width = mean(forecasts.iter().map(|row| row[3] - row[2]));
        assert!((covered - 0.9).abs() < 0.035 && width < 7.4, "{loss}: {covered} with {width}");
    }
}

#[test]
fn with_no_flags_rows_dated_after_training_get_the_wider_intervals_that_they_need() {
    let (scratch, rows) = (Scratch::empty(), days(336, |day| 0.2 * day, &mut Draws(28)));
    let write = |name: &str, rows: &[&Row]| {
        let line = |row: &&Row| {
            let (month, day) = (1 + row[0] as u32 / 28, 1 + row[0] as u32 % 28);
            format!("2024-{month:02}-{day:02},{},{}\n", row[1], row[2])
        };
        scratch.write(name, "date,size,y\n".to_owned() + &String::from_iter(rows.iter().map(line)));
    };
    let (past, later) = rows.split_at(2800);
    let [seen, unseen] = [true, false]
        .map(|is_seen| Vec::from_iter((0..2800).filter(|at| (at % 5 > 0) == is_seen).map(|at| &past[at])));
    write("train.csv", &seen);
    write("among.csv", &unseen);
    write("later.csv", &Vec::from_iter(later));
    scratch.exits(0, "pgbm-fit --train train.csv --target y --model model");
    for table in ["among.csv", "later.csv"] {
        let covered =
            number(&scratch.json(&format!("pgbm-inspect --model model --input {table}"))[0], "coverage");
        assert!((0.8..0.96).contains(&covered), "{table}: {covered}");
    }
}

#[test]
fn the_done_line_does_not_flatter_a_backtest_that_failed() {
    let scratch = Scratch::empty();
    scratch.write_rows(
        "t.csv",
        "day,size,y",
        &days(200, |day| 50.0 * f64::from(day > 160.0), &mut Draws(23)),
    );
    let done = scratch.json("pgbm-fit --train t.csv --target y --time day --model model").pop().unwrap();
    assert!(number(&done, "coverage") < 0.1 && number(&done, "rmse") > 45.0, "{done}");
}

fn independent(count: usize, target: fn(f64) -> f64, draws: &mut Draws) -> Vec<Row> {
    let row = |_| {
        let (a, b, c) = (draws.uniform(), draws.uniform(), draws.uniform());
        vec![a, b, c, target(3.0 * a + draws.normal())]
    };
    (0..count).map(row).collect()
}

#[test]
fn copies_of_a_row_do_not_vouch_for_each_other() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(24));
    type Case = (usize, fn(usize) -> usize, fn(f64) -> f64);
    let cases: [Case; 5] = [
        (600, |_| 2, |y| y),
        (600, |at| if at % 3 == 0 { 12 } else { 1 }, |y| y),
        (600, |_| 5, |y| (3.0 * y).round()),
        (90, |_| 20, |y| y),
        // A large table, of few rows.
        (900, |_| 100, |y| y),
    ];
    for (count, copies, target) in cases {
        let rows = independent(count, target, draws).into_iter().enumerate();
        let train = Vec::from_iter(rows.flat_map(|(at, row)| vec![row; copies(at)]));
        let (_, covered) = scratch.cover("a,b,c,y", [&train, &independent(2000, target, draws)], "");
        // The level of so many different residuals is uncertain by this much.
        let error = (0.9 * 0.1 / count as f64).sqrt();
        assert!((covered - 0.9).abs() < 0.02 + 2.0 * error, "{} rows of {count}: {covered}", train.len());
    }
}

#[test]
fn a_repeated_table_of_small_whole_numbers_is_told_from_a_list_of_cases() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(29));
    let row = |_| {
        let mut row = Vec::from_iter((0..4).map(|_| (5.0 * draws.uniform()).floor()));
        row.push((row[0] + 2.0 * draws.normal()).round());
        row
    };
    let rows = Vec::from_iter((0..2600).map(row));
    let (_, covered) = scratch.cover("a,b,c,d,y", [&[&rows[..600]; 4].concat(), &rows[600..]], "");
    assert!(covered > 0.88, "{covered}");

    let case = |at: u32| vec![f64::from(at % 4), f64::from(at % 9), f64::from(at % 36 * 7 % 50) + 0.5];
    let cases = Vec::from_iter((0..720).map(case));
    let (forecasts, _) = scratch.cover("size,shop,y", [&cases, &cases[..36]], "--learning-rate 0.5");
    assert!(forecasts.iter().all(|row| row[3] - row[2] < 0.5), "{forecasts:?}");
}

#[test]
fn counts_that_are_equal_by_chance_are_no_copies() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(25));
    let row = |_| {
        let (shop, weekday) = ((40.0 * draws.uniform()).floor(), (7.0 * draws.uniform()).floor());
        vec![shop, weekday, draws.poisson(0.2 + shop / 20.0)]
    };
    let rows = Vec::from_iter((0..6000).map(row));
    let (forecasts, _) = scratch.cover("shop,weekday,y", [&rows[..5000], &rows[5000..]], "");
    let spread =
        mean(forecasts.iter().zip(&rows[5000..]).map(|(found, row)| found[1] / (0.2 + row[0] / 20.0).sqrt()));
    assert!((spread - 1.0).abs() < 0.1, "{spread}");
}

/// Rows of `customer`, `day`, two traits of the customer, `x` and `y`. Each customer has a level of their own.
fn customers(numbers: std::ops::Range<u32>, first_day: u32, draws: &mut Draws) -> Vec<Row> {
    let mut rows = Vec::new();
    for customer in numbers {
        let (age, income, level) = (draws.uniform(), draws.uniform(), 2.0 * draws.normal());
        for day in first_day..first_day + 10 {
            let x = draws.uniform();
            rows.push(vec![
                customer.into(),
                day.into(),
                age,
                income,
                x,
                3.0 * x + level + draws.normal() / 2.0,
            ]);
        }
    }
    rows
}

#[test]
fn with_related_rows_named_the_intervals_cover_new_customers() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(26));
    let (train, test) = (customers(0..300, 0, draws), customers(300..900, 10, draws));
    let covered = |flags| scratch.cover("customer,day,age,income,x,y", [&train, &test], flags).1;
    assert!(covered("--ignore customer") < 0.7);
    for flags in
        ["--related customer", "--related Customer --time day", "--related customer --valid test.csv"]
    {
        let covered = covered(flags);
        assert!((covered - 0.9).abs() < 0.05, "{flags}: {covered}");
    }
    assert_eq!(scratch.json("cut -d, -f2-5 test.csv | pgbm-predict --model model --input -").len(), 6000);
}

#[cfg(feature = "mpi")]
#[test]
fn copies_and_groups_that_span_ranks_give_one_model() {
    let scratch = Scratch::empty();
    let rows = customers(0..40, 0, &mut Draws(27));
    scratch.write_rows("t.csv", "customer,day,age,income,x,y", &[&rows[..], &rows[..]].concat());
    for flags in ["--ignore customer", "--related customer", "--related customer --time day --weight x"] {
        let fit =
            format!("pgbm-fit --train t.csv --target y --n-estimators 3 --max-leaves 4 --threads 1 {flags}");
        assert!(scratch.model(&format!("mpirun -n 3 {fit}")) == scratch.model(&fit), "{flags}");
    }
}
