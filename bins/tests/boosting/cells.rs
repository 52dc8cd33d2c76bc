//! Cells mean what their writers meant: money, dates, categories in another spelling, and gaps.

use crate::columns::{FIT, table};
use crate::scratch::{Scratch, csv, generated, number};

#[test]
fn money_and_dates_are_ordered_so_that_a_new_one_falls_between_its_neighbours() {
    let scratch = Scratch::empty();
    for form in [
        "Jan-@",
        "@-Mar",
        "Monday, March @, 2024",
        "@. März 2024",
        "3/@/2024 6:27\u{202f}PM",
        "10:@ AM",
        "CHF @.50",
        "R$ @,50",
        "@,50 ₽",
        "$@,000",
        "@%",
        "@ kg",
    ] {
        let cell = |number: usize| format!("\"{}\"", form.replace('@', &number.to_string()));
        let text = table("v,y", |row| format!("{},{}", cell(10 + row % 4 * 5), row % 4 * 10));
        scratch.report_of(&text, "--target y");
        let later = format!("v\n{}\n{}\n", cell(11), cell(26));
        assert_eq!(scratch.rounded_means(&later, ""), [0.0, 30.0], "{form}");
    }
}

#[test]
fn a_short_year_is_found_where_the_cells_show_it() {
    let scratch = Scratch::empty();
    for form in ["@-03-24", "03-@-24", "24-03-@", "24/03/@"] {
        let line = |row: usize| {
            format!("{},{}", form.replace('@', &format!("{:02}", row % 28 + 1)), row % 28 / 14 * 10)
        };
        scratch.report_of(&table("day,y", line), "--target y");
        assert_eq!(scratch.rounded_means("day\n2024-03-02\n2024-03-27\n", ""), [0.0, 10.0], "{form}");
    }
    scratch.write("t", "day,y\n13-03-24,1\n14-03-25,2\n");
    scratch.refuses(
        &format!("{FIT} --train t --target y --model model"),
        "--date-order day-first, month-first or year-first",
    );
}

#[test]
fn a_column_keeps_its_unit() {
    let scratch = Scratch::empty();
    let rows = ["$5.50,2%,\"1.000,50 €\"", "($7),9%,\"2.000 €\""];
    let report = scratch.report_of(
        &table("cost,rate,y", |row| rows[row % 2].to_owned()),
        "--target y --decimal comma --ignore cost",
    );
    assert!(report.contains("y (€)") && report.contains("rate (%)"), "{report}");
    assert_eq!(scratch.rounded_means("rate\n9 %\n9\n", ""), [2000.0, 2000.0]);
    scratch.refuses(
        "printf 'rate\\n0.09\\n' | pgbm-predict --model model --input -",
        "may be a percentage or a share",
    );
    scratch.write("t", "cost,y\n$5,1\n$6,2\n€7,3\n");
    scratch.refuses(
        &format!("{FIT} --train t --target y --model model"),
        "line 4: column \"cost\" is in $, but this cell is \"€7\"",
    );
}

#[test]
fn a_category_is_known_in_any_letter_case_unicode_form_and_spacing() {
    let scratch = Scratch::empty();
    let rows = ["Köln Süd,10", "mW,20", "MW,30", "Ulm,40"];
    let text = table("name,y", |row| rows[row % 4].to_owned()) + "Ko\u{308}ln Su\u{308}d,10\nULM,40\n";
    assert!(scratch.report_of(&text, "--target y").contains("name (4)"));
    let later = "name\nKÖLN SÜD\nKo\u{308}ln\u{a0} Su\u{308}d\u{a0}\nmW\u{200b}\nMW\nulm\n";
    assert_eq!(scratch.rounded_means(later, ""), [10.0, 10.0, 20.0, 30.0, 40.0]);
    assert_eq!(scratch.exits(0, "pgbm-predict --model model --input new").1, "");
    let (_, note) = scratch.exits(0, "printf 'name\\nmw\\n' | pgbm-predict --model model --input -");
    assert!(note.contains("such as \"mw\", fit several categories"), "{note}");
}

#[test]
fn a_released_model_knows_its_categories_in_upper_case() {
    let scratch = Scratch::new();
    let forecasts = |filter| {
        scratch.exits(
            0,
            &format!("{filter} < credit.csv | pgbm-predict --model $TESTDATA/credit-v1.model --input -"),
        )
    };
    assert!(forecasts("tr a-z A-Z") == forecasts("cat"));
}

#[test]
fn a_gap_that_training_never_had_is_forecast_as_any_value() {
    let (scratch, rows) = (Scratch::empty(), generated(1000, 3));
    scratch.write("t", csv(&rows));
    scratch.model("pgbm-fit --train t --target y --threads 1");
    let emptied = "sed '2,$s/[^,]*,\\([^,]*\\)$/,\\1/' t |";
    let score = &scratch.json(&format!("{emptied} pgbm-inspect --model model --input -"))[0];
    // The term that is lost is twice a uniform value, whose standard deviation is 0.577.
    assert!((0.55..0.62).contains(&number(score, "rmse")), "{score}");
    assert!((0.85..0.99).contains(&number(score, "coverage")), "{score}");
    let (_, note) = scratch.exits(4, &format!("{emptied} pgbm-predict --model model --input -"));
    assert!(note.contains("1000 cell(s) of column \"x2\" are missing, as none was in training"), "{note}");

    scratch.report_of(&table("town,y", |row| ["Ulm,10", "Bonn,30"][row % 2].to_owned()), "--target y");
    let unknown = &scratch.json("printf 'town\\nRome\\n' | pgbm-predict --model model --input -")[0];
    assert_eq!([number(unknown, "mean").round(), number(unknown, "sd").round()], [20.0, 10.0]);
}
