//! Dates are ordered numbers, and their day and month are never guessed.

use crate::columns::{FIT, table};
use crate::scratch::Scratch;

/// Days from the 1st to the 15th of January to April 2024. The target is ten times the month.
fn days(write: impl Fn(usize, usize) -> String) -> String {
    table("day,y", |row| format!("{},{}", write(row % 15 + 1, row / 15 + 1), 10 * (row / 15 + 1)))
}

#[test]
fn a_model_reads_the_same_dates_however_a_later_table_writes_them() {
    let scratch = Scratch::empty();
    let later = "day\n2023-06-01\n2024-02-03T10:00:00+02:00\n\"Mar 2, 2024\"\n4-Apr-24\n2031-01\n";
    for (text, third_of_february) in [
        (days(|day, month| format!("2024-{month:02}-{day:02}")), "2024/2/3"),
        (days(|day, month| format!("{day:02}.{month:02}.2024")), "03/02/2024"),
        (days(|day, month| format!("{month}/{day}/24 1:30 PM")), "02/03/2024"),
    ] {
        scratch.report_of(&text, "--target y");
        let means = scratch.rounded_means(&format!("{later}{third_of_february}\n"), "");
        assert_eq!(means, [10.0, 20.0, 30.0, 40.0, 40.0, 20.0], "{text}");
    }
    assert_eq!(scratch.rounded_means("day\n02/03/2024\n", "--date-order day-first"), [30.0]);
    scratch.refuses(
        "printf 'day\\n13/02/2024\\n' | pgbm-predict --model model --input -",
        "line 2: the dates of column \"day\" start with the month, which \"13/02/2024\" cannot",
    );
}

#[test]
fn an_order_that_no_cell_settles_is_an_error_until_it_is_stated() {
    let scratch = Scratch::empty();
    scratch.write("t", days(|_, month| format!("01/{month:02}/2024")));
    scratch.refuses(
        &format!("{FIT} --train t --target y --model model"),
        "t, line 17: \"01/02/2024\" in column \"day\" is a date that can be read in more than one order; say which with --date-order",
    );
    scratch.model(&format!("{FIT} --train t --target y --date-order day-first"));
    assert_eq!(scratch.rounded_means("day\n2024-03-01\n01/02/2024\n", ""), [30.0, 20.0]);

    scratch.report_of(&days(|day, month| format!("2024-{month}-{day}")), "--target y");
    scratch.refuses("printf 'day\\n01/02/2024\\n' | pgbm-predict --model model --input -", "--date-order");
}

#[test]
fn a_stray_cell_among_dates_is_named() {
    let scratch = Scratch::empty();
    let fit = format!("{FIT} --train t --target y --model model");
    for (cell, words) in [
        ("soon", "t, line 62: column \"day\" holds dates, but this cell is \"soon\""),
        ("30/02/2024", "name the column in --categorical or --ignore"),
        ("02/30/2023", "t, line 62: column \"day\" holds dates"),
        ("01/30/2024", "t, line 62: the dates of column \"day\" start with the day"),
    ] {
        scratch.write("t", days(|day, month| format!("{day}/{month}/2024")) + cell + ",1\n");
        scratch.refuses(&fit, words);
    }
    assert_eq!(scratch.json(&format!("{fit} --categorical day"))[0]["categorical"][0], "day");
}

#[test]
fn a_model_of_version_1_reads_its_dates_and_booleans_as_words() {
    let scratch = Scratch::empty();
    scratch.write("model", include_bytes!("../../../testdata/tables/dates-v1.model"));
    let later = "day,sale\n01/02/2024,True\n2024-03-04,False\n2024-02-01,True\n";
    assert_eq!(scratch.rounded_means(later, ""), [11.0, 20.0, 31.0]);
}
