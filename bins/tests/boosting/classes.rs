//! Targets of words and booleans.

use serde_json::{Value, json};

use crate::columns::table;
use crate::drawn::{Draws, mean};
use crate::scratch::{Scratch, number};

const FIT: &str = "pgbm-fit --train train.csv --target y";
const NAMES: [&str; 3] = ["high, \"very\"", "low", "Middle"];

fn chances(x: f64) -> [f64; 3] {
    [0.8 * x, 0.8 * (1.0 - x), 0.2]
}

/// Writes rows whose classes have those `chances`, and returns each test row's `x` and class.
fn draw(scratch: &Scratch) -> Vec<(f64, usize)> {
    let draws = &mut Draws(3);
    let [_, test] = ["train.csv", "test.csv"].map(|file| {
        let (mut writer, mut rows) = (csv::Writer::from_writer(Vec::new()), Vec::new());
        writer.write_record(["x", "noise", "y"]).unwrap();
        for _ in 0..1500 {
            let (x, level) = (draws.uniform(), draws.uniform());
            let class = usize::from(level > chances(x)[0]) + usize::from(level > 0.8);
            writer.write_record([&x.to_string(), &draws.uniform().to_string(), NAMES[class]]).unwrap();
            rows.push((x, class));
        }
        scratch.write(file, writer.into_inner().unwrap());
        rows
    });
    test
}

#[test]
fn probabilities_are_near_the_true_ones_and_are_scored_by_definition() {
    let scratch = Scratch::empty();
    let test = draw(&scratch);
    // A hundred trees of 32 leaves are far too sure until they are tempered.
    for (flags, most) in [("--n-estimators 100", 0.11), ("", 0.035)] {
        let scores = scratch.scores(&format!("{FIT} {flags}"));
        let lines = scratch.json("pgbm-predict --model model --input test.csv --density");
        let rows = || lines.iter().zip(&test);
        let chance = |line: &Value, class: usize| number(&line["probabilities"], NAMES[class]);
        let error = mean(rows().flat_map(|(line, &(x, _))| {
            (0..3).map(move |class| (chance(line, class) - chances(x)[class]).abs())
        }));
        assert!(error < most, "{flags}: {error}");
        assert!(
            rows().all(|(line, &(_, class))| number(line, "density") == chance(line, class)
                && line["mean"].is_null())
        );

        let log_loss = mean(rows().map(|(line, &(_, class))| -chance(line, class).ln()));
        let accuracy = mean(rows().map(|(line, &(_, class))| f64::from(line["class"] == NAMES[class])));
        let auc = |class: usize| {
            let of = |is_of| {
                Vec::from_iter(
                    rows().filter(|(_, row)| (row.1 == class) == is_of).map(|(line, _)| chance(line, class)),
                )
            };
            let (own, others) = (of(true), of(false));
            mean(own.iter().flat_map(|own| {
                others.iter().map(move |other| f64::from(own > other) + f64::from(own == other) / 2.0)
            }))
        };
        for (name, expected) in
            [("log_loss", log_loss), ("accuracy", accuracy), ("auc", mean((0..3).map(auc)))]
        {
            assert!((number(&scores, name) - expected).abs() < 1e-12, "{name}: {scores}");
        }
        let confused = rows().filter(|(line, row)| row.1 == 2 && line["class"] == "low").count();
        assert_eq!(scores["confusion"]["Middle"]["low"], confused);
    }
    let ranks = scratch.json(
        "pgbm-inspect --model model --input test.csv --importance permutation --repeats 1 --report page",
    );
    assert!(ranks[0]["feature"] == "x" && number(&ranks[0], "importance") > 10.0, "{ranks:?}");
    assert!(String::from_utf8(scratch.read("page")).unwrap().contains("high, &quot;very&quot;"));

    let text = scratch
        .exits(0, "printf 'x,noise\\n0.9,0\\n' | pgbm-predict --model model --input - --csv --samples 2000")
        .0;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    assert!(reader.headers().unwrap().iter().skip(2000).eq([
        "class",
        "p_high, \"very\"",
        "p_low",
        "p_Middle"
    ]));
    let row = reader.records().next().unwrap().unwrap();
    let drawn = mean(row.iter().take(2000).map(|class| f64::from(class == NAMES[0])));
    assert!(&row[2000] == NAMES[0] && (drawn - row[2001].parse::<f64>().unwrap()).abs() < 0.03);
}

#[test]
fn two_classes_keep_the_tables_words_and_a_mean() {
    let scratch = Scratch::empty();
    for [first, second] in [["No", "Yes"], ["FALSE", "TRUE"], ["bad", "good"], ["<=50K", ">50K"]] {
        scratch.write(
            "train.csv",
            table("x,y", |row| format!("{row}.5,{}", if row < 10 { second } else { first })),
        );
        scratch.model(FIT);
        let line = &scratch.json("printf 'x\\n0\\n' | pgbm-predict --model model --input -")[0];
        let mean = number(line, "mean");
        assert!(mean > 0.7 && line["class"] == second, "{line}");
        assert_eq!(line["probabilities"], json!({first: 1.0 - mean, second: mean}));
    }
}

#[test]
fn the_loss_says_whether_numbers_and_booleans_are_classes() {
    let scratch = Scratch::empty();
    let first_line = |cells: [&str; 3], flags: &str| {
        scratch.write("train.csv", table("x,y", |row| format!("{},{}", row % 3, cells[row % 3])));
        scratch.model(&format!("{FIT} --n-estimators 30 {flags}"));
        scratch.json("pgbm-predict --model model --input train.csv").remove(0)
    };
    let line = first_line(["10", "2", "-1"], "--loss classes");
    assert!(
        line["class"] == "10" && line["probabilities"].as_object().unwrap().keys().eq(["-1", "2", "10"]),
        "{line}"
    );
    assert_eq!(
        scratch.json("printf 'x,y\\n1,2.0\\n' | pgbm-inspect --model model --input -")[0]["accuracy"],
        1.0
    );
    assert!(first_line(["10", "2", "-1"], "")["class"].is_null());
    assert!(first_line(["yes", "no", "no"], "--loss squared")["class"].is_null());
    assert_eq!(first_line(["yes", "no", "maybe"], "")["class"], "yes");
}

#[test]
fn a_class_with_one_row_breaks_no_fold() {
    let scratch = Scratch::empty();
    for others in [["a", "a"], ["a", "b"]] {
        let rows =
            (0..200).map(|row| format!("{row}.5,{}\n", if row == 77 { "rare" } else { others[row / 100] }));
        scratch.write("train.csv", "x,y\n".to_owned() + &String::from_iter(rows));
        scratch.model(FIT);
        let line = &scratch.json("pgbm-predict --model model --input train.csv")[10];
        assert!(
            line["class"] == "a" && (1e-9..0.02).contains(&number(&line["probabilities"], "rare")),
            "{line}"
        );
    }
}

#[test]
fn more_trees_of_many_classes_end_as_one_longer_run() {
    let scratch = Scratch::empty();
    draw(&scratch);
    let fit = format!("{FIT} --variance leaves --n-estimators");
    let longer = scratch.scores(&format!("{fit} 7"));
    scratch.exits(0, &format!("{fit} 4 --model first"));
    assert_eq!(scratch.scores(&format!("{fit} 3 --init-model first")), longer);
}

#[test]
fn what_classes_cannot_take_is_refused_by_name() {
    let scratch = Scratch::empty();
    draw(&scratch);
    scratch.write("one.csv", "x,y\n1,a\n2,a\n");
    scratch.write("other.csv", "x,noise,y\n1,1,low\n1,1,lwo\n");
    scratch.write(
        "many.csv",
        "x,y\n".to_owned() + &String::from_iter((0..300).map(|row| format!("1,c{row}\n"))),
    );
    for (line, words) in [
        ("pgbm-fit --train one.csv --target y", "every row has the class \"a\""),
        ("pgbm-fit --train many.csv --target y", "300 different values"),
        (&format!("{FIT} --loss logistic"), "3 classes"),
        (&format!("{FIT} --loss poisson"), "line 2: column \"y\" holds numbers"),
        (&format!("{FIT} --monotone-constraints x=1"), "leave out --monotone-constraints"),
        (&format!("{FIT} --valid other.csv"), "the class \"lwo\", which training lacked"),
    ] {
        scratch.refuses(&format!("{line} --model model"), words);
    }
    scratch.model(&format!("{FIT} --n-estimators 1"));
    scratch.refuses("pgbm-inspect --model model --input other.csv", "did you mean \"low\"?");
}

#[test]
fn a_file_of_format_3_with_classes_and_all_that_is_derived_opens() {
    let predict = "pgbm-predict --model $TESTDATA/classes-v3.model --input -";
    let lines =
        Scratch::empty().json(&format!("printf 'shop,day,note\\ns4,2024-05-06,it was w2\\n' | {predict}"));
    assert_eq!(
        lines,
        [
            json!({"class":"b","probabilities":{"a":0.000341563347542307,"b":0.9971089164308978,"c":0.002549520221559696}})
        ]
    );
}
