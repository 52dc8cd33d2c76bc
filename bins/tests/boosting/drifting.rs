//! `pgbm-inspect --drift`, and the breakage that `pgbm-predict` names by itself.

use std::fmt::Write;

use muster_testing::shell::json_lines;

use crate::drawn::Draws;
use crate::scratch::Scratch;

const DRIFT: &str = "pgbm-inspect --model model --drift --input";

/// A model of the credit table's prices, where `Status` tells of those, and with a column of `noise`. The table's later rows
/// have other expenses, so a third of all is held out.
fn with_model() -> Scratch {
    let scratch = Scratch::new();
    let split = r#"NR == 1 { print $0, "noise" >"train.csv"; print $0, "noise" >"test.csv"; next }
        { $1 = $14 > 1400 ? "bad" : "good"; print $0, NR * 7919 % 1009 >(NR % 3 || NR > 4362 ? "train.csv" : "test.csv") }"#;
    scratch.exits(0, &format!("awk -F, -v OFS=, '{split}' credit.csv"));
    scratch.model("pgbm-fit --train train.csv --target Price --n-estimators 30 --max-leaves 8");
    scratch
}

fn changed(program: &str) -> String {
    format!("awk -F, -v OFS=, 'NR > 1 {{ {program} }} 1' test.csv")
}

/// Each feature that has drifted, with its changes.
fn drifted(scratch: &Scratch, exit: i32, line: &str) -> String {
    let lines = json_lines(&scratch.exits(exit, line).0).into_iter().filter(|line| line["drifted"] == true);
    lines.map(|line| format!("{}{}", line["feature"], line["changes"]).replace('"', "")).collect()
}

#[test]
fn like_rows_raise_no_alarm_however_few_or_many() {
    let scratch = with_model();
    for one_in in [1, 3, 10, 50, 200, 1400] {
        for offset in 0..4 {
            let rows =
                format!("awk 'NR == 1 || (NR + {offset}) % {one_in} == 0' test.csv | cut -d, -f1-13,15");
            assert_eq!(drifted(&scratch, 0, &format!("{rows} | {DRIFT} -")), "");
        }
    }
    let many = "{ cat test.csv; for _ in $(seq 100); do tail -n +2 test.csv; done; }";
    assert_eq!(drifted(&scratch, 0, &format!("{many} | {DRIFT} -")), "");
}

#[test]
fn each_kind_of_change_is_named() {
    let scratch = with_model();
    for (exit, program, expected, words) in [
        (4, "$13 = \"\"", "Amount[gaps]", "100% of its cells are missing, against 0% in training"),
        (4, "$13 *= 100", "Amount[range,shape]", "far above those of training, which ran from 100 to"),
        (4, "$13 /= 2", "Amount[shape]", "of its values are below"),
        (4, "if (NR % 5 == 0) $13 = -9999", "Amount[range,shape]", "20% of its values lie far below"),
        (4, "$1 = $1 \"_v2\"", "Status[new_categories]", "100% of its words are new categories, such as"),
        (4, "$1 = \"bad\"", "Status[shape]", "of its values are \""),
        (0, "$15 += 5000", "noise[range,shape]", "but hardly matters to the model"),
    ] {
        let line = format!("{} | {DRIFT} -", changed(program));
        assert_eq!(drifted(&scratch, exit, &line), expected);
        let (_, message) = scratch.exits(exit, &line);
        assert!(message.contains(words) && message.lines().count() == 1, "{message}");
    }
    let swapped = "sed '1s/Amount/@/; 1s/Time/Amount/; 1s/@/Time/' test.csv";
    assert_eq!(drifted(&scratch, 4, &format!("{swapped} | {DRIFT} -")), "Time[range,shape]Amount[shape]");
    scratch.refuses(&format!("head -n 1 test.csv | {DRIFT} -"), "it has no rows");
    scratch.refuses(&format!("{DRIFT} /dev/null"), "it is empty");
    scratch.refuses(
        "pgbm-inspect --model $TESTDATA/credit-v2.model --drift --input test.csv",
        "holds no summary",
    );
}

#[test]
fn the_next_days_rows_have_one_weekday_and_a_later_date_and_no_drift() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(1));
    let mut table = |days: std::ops::Range<i64>, first_year: i16| {
        let mut text = "shop,date,weekday,heat,y\n".to_owned();
        for (shop, day) in (0..60).flat_map(|shop| days.clone().map(move |day| (shop, day))) {
            let date = jiff::civil::date(first_year, 1, 1) + jiff::Span::new().days(day);
            let heat = 10.0 * (day as f64 / 58.0).sin() + draws.normal();
            writeln!(text, "s{shop},{date},{},{heat},{}", day % 7, heat + (day % 7 + day / 40) as f64)
                .unwrap();
        }
        text
    };
    scratch.write("train.csv", table(0..400, 2024));
    scratch.model("pgbm-fit --train train.csv --target y --n-estimators 20 --variance leaves");
    for day in [400, 403, 460, 900] {
        scratch.write("today.csv", table(day..day + 1, 2024));
        assert_eq!(drifted(&scratch, 0, &format!("{DRIFT} today.csv")), "", "{day}");
    }
    scratch.write("today.csv", table(0..1, 1970));
    assert!(
        scratch.exits(4, &format!("{DRIFT} today.csv")).1.contains("which ran from 2024-01-01 to 2025-02-03")
    );
}

#[test]
fn forecasting_names_a_column_that_matters_and_has_no_value() {
    let scratch = with_model();
    let predict = "pgbm-predict --model model --input - --output out";
    for (program, words) in [
        ("$13 = \"\"", "column \"Amount\" matters to the model, and is missing in all 1454 rows"),
        ("$1 = $1 \"_v2\"", "column \"Status\" matters to the model, and has only unknown words"),
    ] {
        assert!(scratch.exits(4, &format!("{} | {predict}", changed(program))).1.contains(words));
        assert_eq!(scratch.read("out").iter().filter(|&&byte| byte == b'\n').count(), 1454);
        scratch.exits(0, &format!("{} | sed -n 1,6p | {predict}", changed(program)));
        scratch.exits(
            0,
            &format!("{} | {predict} --allow-missing amount --allow-missing Status", changed(program)),
        );
    }
    scratch.exits(0, &format!("{} | {predict}", changed("$15 = \"\"; if (NR > 2) $13 = \"\"")));
    // It does not wait for the end of a pipe.
    let open_pipe =
        format!("{{ {}; until grep -q Amount err; do sleep 0.02; done; }}", changed("$13 = \"\""));
    scratch.exits(4, &format!("touch err; {open_pipe} | {predict} 2>err"));
}

#[test]
fn the_report_shows_both_distributions_and_the_contributions() {
    let scratch = with_model();
    scratch.exits(4, &format!("{} | {DRIFT} - --report page", changed("$13 *= 100; $3 = \"<b>\"")));
    let page = String::from_utf8(scratch.read("page")).unwrap();
    for words in
        ["far above training: 0% in training, 100% now", "Mean size of the contributions", "adds to Price"]
    {
        assert!(page.contains(words), "{words}");
    }
    assert!(page.contains("&lt;b&gt;") && !page.contains("<b>") && !page.contains("NaN"));
}
