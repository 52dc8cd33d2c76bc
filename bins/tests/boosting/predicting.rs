//! What `pgbm-predict` prints.

use crate::scratch::{CREDIT, Scratch, number};

/// A folder whose `model` is the stored one of format version 1.
fn with_model() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("model", include_bytes!("../../../testdata/credit-v1.model"));
    scratch
}

#[test]
fn a_model_of_version_1_still_gives_its_forecasts() {
    let lines = with_model().json("pgbm-predict --model model --input credit.csv");
    assert_eq!(lines.len(), 4454);
    for (row, mean, sd) in [
        (0, 1250.5253027740346, 355.2329428270549),
        (29, 1865.613053800436, 325.6319662475624),
        (4453, 1617.9974099727074, 327.7617629589759),
    ] {
        assert_eq!((number(&lines[row], "mean"), number(&lines[row], "sd")), (mean, sd));
    }
}

#[test]
fn matches_columns_by_name_and_needs_no_target() {
    let scratch = with_model();
    let reversed =
        |line: &str| line.split(',').rev().skip(1).chain(["extra\n"]).collect::<Vec<_>>().join(",");
    scratch.write("reversed.csv", CREDIT.lines().map(reversed).collect::<String>());
    let forecasts = |input| scratch.json(&format!("pgbm-predict --model model --input {input}"));
    assert!(forecasts("- < reversed.csv") == forecasts("credit.csv"));
}

#[test]
fn a_long_stream_keeps_its_order_its_line_numbers_and_its_samples() {
    let scratch = with_model();
    let (header, rows) = CREDIT.split_once('\n').unwrap();
    let rows = rows.repeat(20);
    let numbered: String = rows.lines().enumerate().map(|(id, row)| format!("\"{id}\n\",{row}\n")).collect();
    scratch.write("long.csv", format!("id,{header}\n{numbered}"));
    let lines = scratch.json("cat long.csv | pgbm-predict --model model --input - --keep id --samples 1");
    assert_eq!(lines.len(), 20 * 4454);
    for (id, line) in lines.iter().enumerate().skip(4454) {
        assert_eq!((&line["id"], &line["mean"]), (&format!("{id}\n").into(), &lines[id % 4454]["mean"]));
        assert_ne!(line["samples"], lines[id % 4454]["samples"]);
    }
    scratch.write("out", "old");
    scratch.refuses(
        "(cat long.csv; echo short) | pgbm-predict --model model --input - --output out",
        &format!("standard input, line {}: this row has 1 cells", 2 * lines.len() + 2),
    );
    assert_eq!(scratch.read("out"), b"old");
}

#[test]
fn csv_holds_the_numbers_of_json_and_keeps_text_as_text() {
    let scratch = with_model();
    let ids = ["id", "007", "\" a,\"\"b\"", "-1.5", "=1+1"];
    scratch.write(
        "t.csv",
        CREDIT.lines().zip(ids).map(|(line, id)| format!("{id},{line}\n")).collect::<String>(),
    );
    let line = "pgbm-predict --model model --input t.csv --keep id --quantiles 0.975 --samples 2";
    let json = scratch.json(line);
    assert_eq!(json.iter().map(|line| &line["id"]).collect::<Vec<_>>(), ["007", " a,\"b", "-1.5", "=1+1"]);
    let upper = number(&json[0], "mean") + 1.959_963_984_540_054 * number(&json[0], "sd");
    assert!((json[0]["quantiles"][0].as_f64().unwrap() - upper).abs() < 1e-9);

    scratch.exits(0, &format!("{line} --csv --output out.csv"));
    let mut expected = "id,mean,sd,q0.975,sample1,sample2\n".to_owned();
    for (id, line) in ["007", ids[2], "-1.5", "=1+1"].iter().zip(&json) {
        let (quantiles, samples) = (&line["quantiles"], &line["samples"]);
        expected +=
            &format!("{id},{},{},{},{},{}\n", line["mean"], line["sd"], quantiles[0], samples[0], samples[1]);
    }
    assert_eq!(String::from_utf8(scratch.read("out.csv")).unwrap(), expected);
}

#[test]
fn an_unseen_category_counts_as_missing_with_a_note() {
    let scratch = with_model();
    let with = |home| {
        scratch
            .exits(0, &format!("sed 's/,rent,/,{home},/' credit.csv | pgbm-predict --model model --input -"))
    };
    let (unseen, note) = with("boat");
    assert!(unseen == with("").0);
    assert!(note.contains("973 cell(s) of column \"Home\", such as \"boat\""), "{note}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (stdout, stderr) = with_model().exits(0, "pgbm-predict --model model --input credit.csv | head -n 1");
    assert_eq!((stdout.lines().count(), &*stderr), (1, ""));
}

#[test]
fn gives_the_density_at_each_target() {
    let scratch = with_model();
    let predict = "head -n 3 credit.csv | sed 3s/1658$// | pgbm-predict --model model --input - --density";
    let lines = scratch.json(predict);
    let (mean, sd) = (number(&lines[0], "mean"), number(&lines[0], "sd"));
    let normal = (-0.5 * ((846.0 - mean) / sd).powi(2)).exp() / (sd * std::f64::consts::TAU.sqrt());
    assert!((number(&lines[0], "density") / normal - 1.0).abs() < 1e-12);
    assert_eq!(lines[1].get("density"), Some(&serde_json::Value::Null));
    let (csv, _) = scratch.exits(0, &format!("{predict} --csv | cut -d, -f6"));
    assert_eq!(csv, format!("density\n{}\n\n", lines[0]["density"]));
    scratch.refuses(
        "cut -d, -f-13 credit.csv | pgbm-predict --model model --input - --density",
        "no column \"Price\"",
    );
}

#[test]
fn overrides_give_the_forecasts_of_a_model_that_was_trained_with_them() {
    let scratch = Scratch::new();
    let forecasts = |trained: &str, overridden: &str| {
        scratch.model(&format!("pgbm-fit --train credit.csv --target Price --n-estimators 5 {trained}"));
        scratch.json(&format!("head credit.csv | pgbm-predict --model model --input - {overridden}"))
    };
    for flags in ["--distribution gamma", "--tree-correlation -0.05 --distribution laplace"] {
        assert_eq!(forecasts("", flags), forecasts(flags, ""), "{flags}");
    }
    assert_eq!(forecasts("", "--distribution LogNormal"), forecasts("", "--distribution lognormal"));
    let (_, stderr) = scratch.exits(2, "pgbm-predict --model model --input credit.csv --distribution cauchy");
    assert!(stderr.contains("normal, studentt"), "{stderr}");
    let (_, stderr) = scratch.exits(2, "pgbm-predict --model model --input credit.csv --tree-correlation 2");
    assert!(stderr.contains("from -1 to 1"), "{stderr}");
    scratch.model("pgbm-fit --train credit.csv --target Records --loss logistic --n-estimators 1");
    scratch.refuses(
        "pgbm-predict --model model --input credit.csv --distribution normal",
        "forecasts probabilities",
    );
}
