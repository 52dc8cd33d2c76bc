//! `pgbm-inspect`: scores, importance, and the other forms of a model.

use serde_json::Value;

use crate::drawn::mean;
use crate::scratch::{CREDIT, Scratch, csv, generated, number};

const OLD: &str = "pgbm-inspect --model $TESTDATA/credit-v1.model";

/// A folder with `table.csv`, whose `y` depends most on `x2` and `x0`, and a model of it.
fn trained(flags: &str) -> (Scratch, Vec<Vec<f64>>) {
    let (scratch, rows) = (Scratch::new(), generated(1500, 3));
    scratch.write("table.csv", csv(&rows));
    scratch.model(&format!("pgbm-fit --train table.csv --target y --n-estimators 30 {flags}"));
    (scratch, rows)
}

fn features(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["feature"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-12 * expected.abs(), "{found} is not {expected}");
}

#[test]
fn scores_are_those_of_the_predicted_quantiles() {
    let (scratch, rows) = trained("");
    let forecasts = scratch.json("pgbm-predict --model model --input table.csv --quantiles 0.2,0.8");
    let score =
        &scratch.json("pgbm-inspect --model model --input table.csv --quantiles 0.2,0.8 --coverage 0.6")[0];
    let mean_of = |term: fn(f64, f64) -> f64| {
        let error =
            |forecast: &Value, y: f64, index: usize| y - forecast["quantiles"][index].as_f64().unwrap();
        let terms = forecasts
            .iter()
            .zip(&rows)
            .map(|(line, row)| term(error(line, row[3], 0), error(line, row[3], 1)));
        terms.sum::<f64>() / rows.len() as f64
    };
    let pinballs =
        [mean_of(|low, _| (0.2 * low).max(-0.8 * low)), mean_of(|_, high| (0.8 * high).max(-0.2 * high))];
    assert_close(number(score, "coverage"), mean_of(|low, high| f64::from(low >= 0.0 && high <= 0.0)));
    assert_close(number(score, "pinball"), (pinballs[0] + pinballs[1]) / 2.0);
    assert_close(number(&score["quantiles"][1], "pinball"), pinballs[1]);
    assert_close(number(&score["quantiles"][0], "below"), mean_of(|low, _| f64::from(low < 0.0)));
}

#[test]
fn a_weight_acts_as_so_many_copies() {
    let scratch = Scratch::new();
    let (header, rows) = CREDIT.split_once('\n').unwrap();
    let rows = || rows.lines().take(300).zip((0..3).cycle());
    let weighted: String = rows().map(|(row, copies)| format!("{copies},{row}\n")).collect();
    let copied: String = rows().map(|(row, copies)| format!("{row}\n").repeat(copies)).collect();
    scratch.write("weighted.csv", format!("w,{header}\n{weighted}"));
    scratch.write("copied.csv", format!("{header}\n{copied}"));
    let weighted = &scratch.json(&format!("{OLD} --input weighted.csv --weight w"))[0];
    let copied = &scratch.json(&format!("{OLD} --input copied.csv"))[0];
    for field in ["rmse", "crps", "coverage", "pinball"] {
        assert_close(number(weighted, field), number(copied, field));
    }
}

#[test]
fn shuffling_finds_the_features_that_matter() {
    let (scratch, _) = trained("");
    let shuffle =
        |flags: &str| scratch.json(&format!("pgbm-inspect --model model --importance permutation {flags}"));
    let ranks = shuffle("--input table.csv --threads 1");
    assert_eq!(features(&ranks)[2], "x1");
    assert!(number(&ranks[1], "importance") > 100.0 && number(&ranks[2], "importance") < 5.0, "{ranks:?}");
    assert_eq!(ranks, shuffle("--input - --threads 3 < table.csv"));
    assert_ne!(ranks, shuffle("--input table.csv --seed 1"));

    let line = "cut -d, -f1-3 table.csv | pgbm-inspect --model model --importance permutation --input -";
    assert!(scratch.exits(0, line).1.contains("has no column \"y\""));
    assert_eq!(features(&scratch.json(line))[2], "x1");
}

#[test]
fn tables_are_read_as_in_training() {
    let scratch = Scratch::new();
    let row = |day: u32| format!("{day:02}/01/2024,{},{}\n", day.is_multiple_of(2), day * day);
    scratch.write("days.csv", format!("day,open,y\n{}", String::from_iter((1..=28).map(row))));
    scratch.model("pgbm-fit --train days.csv --target y --n-estimators 5");
    let score = |flags: &str| {
        scratch.json(&format!("head -n 9 days.csv | pgbm-inspect --model model --input - {flags}"))
    };
    assert_eq!(score(""), score("--date-order day-first"));
    assert_ne!(score(""), score("--date-order month-first"));
    let dump = &scratch.json("pgbm-inspect --model model --dump")[0];
    assert_eq!([0, 1].map(|index| &dump["features"][index]["type"]), ["date", "boolean"]);

    scratch.write("bare.csv", csv(&generated(200, 3)).split_once('\n').unwrap().1);
    scratch.model("pgbm-fit --train bare.csv --no-header --target 0 --n-estimators 5");
    let line = "cut -d, -f2- bare.csv | pgbm-inspect --model model --input - --no-header";
    assert_eq!(scratch.json(&format!("{line} --importance permutation")).len(), 3);
    scratch.refuses(line, "x0");
}

#[test]
fn a_model_of_format_1_is_ranked_by_its_number_of_splits() {
    let (scratch, line) = (Scratch::new(), format!("{OLD} --importance split"));
    let ranks = scratch.json(&line);
    assert_eq!((ranks.len(), features(&ranks)[0]), (13, "Amount"));
    assert_eq!(ranks.iter().map(|rank| number(rank, "importance")).sum::<f64>(), 12.0 * 11.0);
    assert!(scratch.exits(0, &line).1.contains("number of splits"));
}

#[test]
fn gains_find_the_features_that_matter() {
    let ranks = trained("").0.json("pgbm-inspect --model model --importance split");
    assert_eq!(features(&ranks)[2], "x1");
    assert!(number(&ranks[2], "share") < 0.01, "{ranks:?}");
    assert_close(ranks.iter().map(|rank| number(rank, "share")).sum(), 1.0);
}

#[test]
fn a_yes_or_no_has_scores_of_its_own() {
    let scratch = Scratch::new();
    let rows = scratch.draw([2000, 300], |row, draws| f64::from(draws.uniform() < row[0]));
    let forecasts = scratch.forecasts("--loss logistic --n-estimators 10 --max-leaves 3", "0.5");
    let score = &scratch.json("pgbm-inspect --model model --input test.csv --report page")[0];
    let pairs = || forecasts.iter().zip(&rows).map(|(forecast, row)| (forecast[0], row[3] == 1.0));
    let class = |wanted| pairs().filter(move |(_, is_one)| *is_one == wanted).map(|(chance, _)| chance);
    let wins = |one| class(false).map(move |zero| (f64::from(one > zero) + f64::from(one >= zero)) / 2.0);
    let surprises = pairs().map(|(chance, is_one)| -f64::ln(if is_one { chance } else { 1.0 - chance }));
    assert_close(number(score, "auc"), mean(class(true).flat_map(wins)));
    assert_close(number(score, "log_loss"), mean(surprises));
    assert_close(
        number(score, "accuracy"),
        mean(pairs().map(|(chance, is_one)| f64::from(is_one == (chance > 0.5)))),
    );
    assert!(String::from_utf8(scratch.read("page")).unwrap().contains("share that came true"));
    scratch.refuses(
        "pgbm-inspect --model model --input <(echo a,b,c,y; echo 0,0,0,2)",
        "row 1 has the target 2",
    );
}

/// What a reader of the manual would write.
fn sum_of_steps(trees: &Value, cell: impl Fn(&Value) -> String) -> f64 {
    let step = |tree: &Value| {
        let mut node = &tree["root"];
        while node["step"].is_null() {
            let cell = cell(&node["feature"]);
            let passes = match node["among"].as_array() {
                _ if cell.is_empty() => node["missing"] == "yes",
                Some(names) => names.contains(&cell.into()),
                None => {
                    let below = node["below"]
                        .as_str()
                        .map_or_else(|| number(node, "below"), |text| text.parse().unwrap());
                    cell.parse::<f64>().unwrap() < below
                }
            };
            node = &node[if passes { "yes" } else { "no" }];
        }
        number(node, "step")
    };
    trees.as_array().unwrap().iter().map(step).sum()
}

#[test]
fn the_dump_is_enough_to_predict_the_means() {
    let scratch = Scratch::new();
    let dump = &scratch.json(&format!("{OLD} --dump"))[0];
    let forecasts = scratch.json("pgbm-predict --model $TESTDATA/credit-v1.model --input credit.csv");
    let names: Vec<&str> = CREDIT.lines().next().unwrap().split(',').collect();
    for (row, forecast) in CREDIT.lines().skip(1).zip(&forecasts) {
        let cell = |name: &Value| {
            row.split(',').zip(&names).find(|(_, other)| name == **other).unwrap().0.to_owned()
        };
        assert_close(number(dump, "start") + sum_of_steps(&dump["trees"], cell), number(forecast, "mean"));
    }
}

#[test]
fn the_dump_is_enough_to_predict_calibrated_quantiles() {
    let scratch = Scratch::new();
    let rows =
        scratch.draw([4000, 200], |row, draws| 9.0 * row[0] + (0.1 + row[0] + row[1]) * draws.normal());
    let forecasts = scratch.forecasts("--n-estimators 30", "0.5");
    let calibration = &scratch.json("pgbm-inspect --model model --dump")[0]["calibration"];
    let bands = calibration["bands"].as_array().unwrap();
    let median = calibration["levels"].as_array().unwrap().iter().position(|level| *level == 0.5).unwrap();
    for (row, forecast) in rows.iter().zip(forecasts) {
        let column = |name: &Value| ["a", "b", "c"].iter().position(|other| name == other);
        let cell = |name: &Value| column(name).map_or(forecast[0], |column| row[column]).to_string();
        let band = bands.iter().rfind(|band| number(band, "from") <= forecast[0]).unwrap_or(&bands[0]);
        let size = f64::exp(number(calibration, "start") + sum_of_steps(&calibration["trees"], cell));
        let trend = &calibration["trend"];
        let size = size * (1.0 + forecast[0].max(0.0) / number(trend, "floor")).powf(number(trend, "power"));
        assert_close(size * number(band, "factor"), forecast[1]);
        assert_close(forecast[0] + forecast[1] * band["knots"][median].as_f64().unwrap(), forecast[2]);
    }
}

#[test]
fn one_run_writes_every_form_and_the_scores() {
    let (scratch, _) = trained("--valid table.csv");
    let lines = scratch.json(
        "pgbm-inspect --model model --input table.csv --dump json --export-lightgbm text --report page",
    );
    assert_eq!(lines, scratch.json("pgbm-inspect --model model --input table.csv"));
    let text = |name| String::from_utf8(scratch.read(name)).unwrap();
    assert_eq!(text("json"), scratch.exits(0, "pgbm-inspect --model model --dump").0);
    assert_eq!(text("text").matches("\nTree=").count(), 30);
    for words in
        ["Learning curve", "validation", "Calibration", "Split importance", "Inside the 90% interval"]
    {
        assert!(text("page").contains(words), "{words}");
    }
    assert!(!["NaN", "src=", "href="].iter().any(|words| text("page").contains(words)));
}

#[test]
fn faults_are_named_and_leave_no_file() {
    let scratch = Scratch::new();
    scratch.write("model", include_bytes!("../../../testdata/credit-v1.model"));
    for (flags, words) in [
        ("--input credit.csv --weight Income", "has no weight"),
        ("--input <(sed 3s/17/-17/ credit.csv) --weight Seniority", "row 2 has the weight -17"),
        ("--input <(head -n 3 credit.csv) --weight Debt", "every weight is 0"),
        ("--input credit.csv --weight wait", "no column \"wait\""),
        ("--input <(sed 1s/Price/Cost/ credit.csv)", "no column \"Price\""),
        ("--importance split --dump", "both write to standard output"),
        ("--export-lightgbm ./model", "would replace the input model"),
        ("--dump page", "would replace the file of --dump"),
        ("--export-lightgbm absent/text", "cannot write it"),
    ] {
        scratch.refuses(&format!("pgbm-inspect --model model --report page {flags}"), words);
        assert!(!scratch.path("page").exists());
    }
    for flags in ["", "--importance permutation", "--dump --weight Debt"] {
        assert!(scratch.exits(2, &format!("pgbm-inspect --model model {flags}")).1.contains("--input"));
    }
}
