//! The times of forecasts, as tables write theirs.

use crate::scratch::{Scratch, number, place};

#[test]
fn times_go_on_in_the_tables_step() {
    let scratch = Scratch::empty();
    for (times, next) in [
        ("2024Q2 2024Q3 2024Q4", ["2025-01-01", "2025-04-01"]),
        ("2023-10-31 2023-11-30 2023-12-31", ["2024-01-31", "2024-02-29"]),
        ("30.01.2024 31.01.2024 01.02.2024", ["2024-02-02", "2024-02-03"]),
        ("2024-W51 2024-W52 2025-W01", ["2025-01-06", "2025-01-13"]),
        (
            "2024-03-01T22:30 2024-03-01T23:00 2024-03-01T23:30",
            ["2024-03-02T00:00:00", "2024-03-02T00:30:00"],
        ),
        ("1990 2000 1995 2010", ["2015", "2020"]),
        ("-3 -2 -1", ["0", "1"]),
    ] {
        let rows = String::from_iter(times.split(' ').map(|time| format!("a,{time},1.5\n")));
        assert_eq!(
            Vec::from_iter(scratch.forecasts(&rows, "--horizon 2").iter().map(|line| place(line).1)),
            next
        );
    }
}

#[test]
fn a_time_without_a_row_is_unknown_or_zero() {
    let rows = String::from_iter((0..200).map(|t| {
        format!("always,{t},4\n") + &if t % 4 == 0 { format!("seldom,{t},4\n") } else { String::new() }
    }));
    let level = |flags: &str| {
        number(
            &Scratch::empty().forecasts(&rows, &format!("--horizon 1 --n-estimators 1 {flags}"))[1],
            "mean",
        )
    };
    assert!((level("") - 4.0).abs() < 0.1 && level("--absent zero") < 2.0);
}
