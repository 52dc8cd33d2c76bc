//! What columns are taken to hold, what the user is told of it, and how to overrule it.

use serde_json::Value;

use crate::scratch::{CREDIT, Scratch, number};

pub const FIT: &str = "pgbm-fit --n-estimators 5 --learning-rate 1 --reg-lambda 0 --min-data-in-leaf 1";

impl Scratch {
    /// The rounded means that `model` gives for a table.
    #[track_caller]
    pub fn rounded_means(&self, table: &str, flags: &str) -> Vec<f64> {
        self.write("new", table);
        let lines: Vec<Value> = self.json(&format!("pgbm-predict --model model --input new {flags}"));
        lines.iter().map(|line| number(line, "mean").round()).collect()
    }

    /// Trains `model` on a table, and returns what is said of it.
    #[track_caller]
    pub fn report_of(&self, table: &str, flags: &str) -> String {
        self.write("t", table);
        self.exits(0, &format!("{FIT} --train t --model model {flags}")).1
    }
}

/// A header, and 60 rows from their numbers.
pub fn table(header: &str, row: impl Fn(usize) -> String) -> String {
    (0..60).fold(format!("{header}\n"), |text, number| text + &row(number) + "\n")
}

/// A column of each kind, and two of identifiers.
pub fn mixed() -> String {
    table("n,code,size,sale,day,town,same,none,note,y", |row| {
        let (sale, day, town) = (row % 2 == 0, row / 3 + 1, ["Ulm", "Bonn", "Kiel"][row % 3]);
        format!("{row},c{row},{},{sale},{day:02}/03/2024,{town},7,NaN,x,{}", row % 7, row % 5)
    })
}

#[test]
fn says_what_each_column_is_and_which_are_left_out() {
    let report = Scratch::empty().report_of(&mixed(), "--target y --ignore note");
    let (fate, cure) = ("is left out as an identifier", "to learn from it, name it in");
    let expected = format!(
        "Columns of t:
  target      y
  numbers     size, same, none
  booleans    sale
  dates       day (day first)
  categories  town (3)
  ignored     note, n, code
  constant    same
  empty       none
pgbm-fit: t: column \"n\" {fate}: it numbers the rows; {cure} --numeric
pgbm-fit: t: column \"code\" {fate}: it has 60 different words in 60 cells; {cure} --categorical
"
    );
    assert_eq!(report, expected);
}

#[test]
fn a_thousand_columns_take_a_few_lines() {
    let row =
        |first: usize| (0..=1000).map(|column| format!("{}.5", first + column)).collect::<Vec<_>>().join(",");
    let report = Scratch::empty().report_of(&format!("{}\n{}\n", row(0), row(5)), "--target -1");
    assert!(report.lines().count() == 3 && report.ends_with("x39 and 960 more\n"), "{report}");
}

/// Reported as elephaint/pgbm issue 21.
#[test]
fn a_column_of_only_nan_is_accepted_and_changes_nothing() {
    let scratch = Scratch::empty();
    let forecasts = |header: &str, cell: &str| {
        let text = table(header, |row| format!("{cell}{},{}", row % 7, row % 7 * 10 + row % 2));
        scratch.report_of(&text, "--target y");
        scratch.rounded_means(&text.replace("NaN", "5"), "")
    };
    assert_eq!(forecasts("gap,x,y", "NaN,"), forecasts("x,y", ""));
}

/// Reported as ngboost issue 170.
#[test]
fn text_columns_need_no_encoding_by_hand() {
    let scratch = Scratch::empty();
    let towns = ["Ulm,30", "Bonn,10", "Kiel,20", ",40"];
    scratch.report_of(&table("town,y", |row| towns[row % 4].to_owned()), "--target y");
    assert_eq!(
        scratch.rounded_means("town\nKiel\nUlm\nBonn\nNA\nRome\n", ""),
        [20.0, 30.0, 10.0, 40.0, 40.0]
    );
}

#[test]
fn a_category_is_found_as_another_program_spells_it() {
    let scratch = Scratch::empty();
    let rows = ["7.0,10", "8.0,20", "True,30", ",40"];
    scratch.report_of(&table("code,y", |row| rows[row % 4].to_owned()), "--target y --categorical code");
    assert_eq!(scratch.rounded_means("code\n8\n7.0\nTRUE\n07\n", ""), [20.0, 10.0, 30.0, 40.0]);
}

#[test]
fn booleans_are_one_and_zero_in_any_spelling() {
    let scratch = Scratch::empty();
    let report =
        scratch.report_of(&table("sale,y", |row| ["True,yes", "false,no"][row % 2].to_owned()), "--target y");
    assert!(report.contains("y (2 classes)\n  classes     no, yes\n"), "{report}");
    assert_eq!(scratch.rounded_means("sale\nTRUE\nFALSE\n1\n0.0\nYes\n", ""), [1.0, 0.0, 1.0, 0.0, 1.0]);
    scratch.exits(0, "pgbm-inspect --model model --input t");
    scratch.refuses(
        "printf 'sale\\n2\\n' | pgbm-predict --model model --input -",
        "line 2: column \"sale\" holds booleans",
    );
    for (text, words) in [
        ("x,y\n1,2\n3,4\ntrue,5\n", "line 4: column \"x\""),
        ("x,y\n1,2\n3,4\n5,true\n", "line 4: column \"y\""),
    ] {
        scratch.write("t", text);
        scratch.refuses(&format!("{FIT} --train t --target y --model model"), words);
    }
}

#[test]
fn numeric_reads_dressed_numbers_and_takes_words_for_gaps() {
    let scratch = Scratch::empty();
    let rows = ["$5,10", "\"$1,200.50\",20", "(3),30", "?,40", "ask,40", "none,40", "sold,40"];
    let report =
        scratch.report_of(&table("cost,y", |row| rows[row % 7].to_owned()), "--target y --numeric cost");
    assert!(report.contains("33 cell(s) of column \"cost\", such as \"?\", are not numbers"), "{report}");
    assert_eq!(scratch.rounded_means("cost\n5\n1300 €\n-4\nfree\n", ""), [10.0, 20.0, 30.0, 40.0]);
    let fit = format!("{FIT} --train t --target y --model model");
    assert_eq!(scratch.json(&fit)[0]["categorical"][0], "cost");
    scratch
        .refuses(&format!("{fit} --numeric cost --categorical COST"), "in both --numeric and --categorical");
}

#[test]
fn three_rows_make_a_model_with_the_default_flags() {
    let scratch = Scratch::empty();
    scratch.write("t", CREDIT.split_inclusive('\n').take(4).collect::<String>());
    scratch.model("pgbm-fit --train t --target Price");
    assert!(scratch.rounded_means(CREDIT, "").iter().all(|mean| (846.0..=2985.0).contains(mean)));
}
