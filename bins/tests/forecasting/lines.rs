//! What `pgbm-forecast` prints.

use std::collections::HashMap;

use serde_json::json;

use crate::scratch::{FORECAST, Scratch, number, place};

#[test]
fn means_add_up_over_series_steps_and_columns() {
    let scratch = Scratch::with_model();
    let all = format!(
        "{FORECAST} --sum-by brand --sum-by store,brand --sum-by brand --sum-by store,item --total --explain"
    );
    let (lines, cumulative) = (scratch.json(&all), scratch.json(&format!("{all} --cumulative")));
    assert_eq!(lines.len(), 28 * (8 + 3 + 6 + 1));
    let [first, last] =
        [&lines[0], &lines[lines.len() - 1]].map(|line| json!([line["series"], line["time"], line["step"]]));
    assert_eq!(first, json!([{"store": "north", "item": "item0"}, "2024-04-30", 1]));
    assert_eq!(last, json!([{}, "2024-05-27", 28]));

    let (mut sums, mut so_far) = (HashMap::<_, f64>::new(), 0.0);
    for (line, summed) in lines.iter().zip(&cumulative) {
        let ((name, time), mean) = (place(line), number(line, "mean"));
        if let Some((store, item)) = name.split_once(" item") {
            let brand = format!("brand{}", item.parse::<u32>().unwrap() % 3);
            for name in [format!("{store} {brand}"), brand, String::new()] {
                *sums.entry((name, time.clone())).or_default() += mean;
            }
        } else {
            assert_eq!(mean, sums[&(name, time)]);
        }
        so_far = mean + if line["step"] == 1 { 0.0 } else { so_far };
        assert_eq!(number(summed, "mean"), so_far);
        for line in [line, summed] {
            let parts = line["contributions"].as_object().unwrap();
            assert!(parts.keys().eq(["sold", "date", "store", "item", "brand", "promo"]));
            let sum: f64 = parts.values().chain([&line["base"]]).map(|part| part.as_f64().unwrap()).sum();
            assert!((sum - number(line, "mean")).abs() < 1e-9, "{line}");
        }
    }
}

#[test]
fn csv_and_the_report_keep_text_as_text() {
    let scratch = Scratch::with_model();
    let odd = "sed -i 's/,brand0,/,\"<b>,\"\"\",/' sales.csv";
    scratch.exits(0, &format!("{odd}; {FORECAST} --sum-by brand --total --quantiles 0.5 --samples 1 --csv --output out --report page"));
    let (text, page) = (scratch.read("out"), String::from_utf8(scratch.read("page")).unwrap());
    let mut reader = csv::Reader::from_reader(&text[..]);
    assert_eq!(
        reader.headers().unwrap(),
        vec!["store", "item", "brand", "time", "step", "mean", "sd", "q0.5", "sample1"]
    );
    let rows = Vec::from_iter(
        reader.records().step_by(28).map(|row| Vec::from_iter(row.unwrap().iter().take(4)).join("|")),
    );
    assert_eq!(
        rows[7..],
        [
            "south|item3||2024-04-30",
            "||<b>,\"|2024-04-30",
            "||brand1|2024-04-30",
            "||brand2|2024-04-30",
            "|||2024-04-30"
        ]
    );
    assert!(
        ["&lt;b&gt;", "<polygon", "Coverage by step", "seasonal naive"]
            .iter()
            .all(|words| page.contains(words))
    );
    assert!(!page.contains("<b>") && !page.contains("NaN"));
}

#[test]
fn the_future_may_be_rows_of_the_history_or_one_for_all_stores() {
    let scratch = Scratch::with_model();
    let expected = scratch.json(FORECAST);
    let with_plan =
        "(cat sales.csv; sed '1d; s/[0-9]*$//' later.csv) | pgbm-forecast --model model --history -";
    let for_all = format!(
        "grep -v south plan.csv | cut -d, -f1,3,4 | tr , ';' | {}",
        FORECAST.replace("plan.csv", "-")
    );
    assert!(scratch.json(with_plan) == expected && scratch.json(&for_all) == expected);
}
