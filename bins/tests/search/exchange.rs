//! Importing results, and `trials.csv`.

use serde_json::{Value, json};

use crate::lab::{ECHO, Lab, X, column};

const SPACE: &str = "--param lr=0.0001..1:log --param layers=1..8 --param opt=sgd,adam --param 'nesterov=true,false if opt=sgd' --trials 50";
/// From Optuna itself: see testdata/SOURCES.md.
const OPTUNA: &str = include_str!("../../../testdata/optuna-trials.csv");

fn essentials(trials: &[Value]) -> [Value; 3] {
    ["/params", "/state", "/metrics/loss"].map(|pointer| column(trials, pointer))
}

#[test]
fn imports_count_towards_the_budget_once_and_whole_or_not_at_all() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 4"));
    let result = |x: f64| json!({"params": {"x": x}, "metrics": {"loss": x}});
    lab.write("bad", format!("{}\n{}\n", result(0.5), result(7.0)));
    lab.says(2, "trial-push --import < bad", "line 2: \"x\" is 7.0, outside");
    lab.write("good", format!("{}\n{}\n{0}\n", result(0.5), result(0.0)));
    assert_eq!(column(&lab.json("trial-push --import < good"), "/trial"), json!([1, 2, 3]));
    assert_eq!(lab.says(0, "trial-push --import < good", "skipped 3"), "");
    assert_eq!(lab.one(&format!("tpe-suggest --follow | {ECHO}"))["trial"], 4);
    assert_eq!(lab.one("tpe-study best")["trial"], 2);
}

#[test]
fn optunas_export_is_read_however_it_was_saved() {
    let european = OPTUNA.replace(',', ";").replace('.', ",").replace('\n', "\r\n");
    for saved in [
        OPTUNA.to_owned(),
        format!("\u{feff}{european}"),
        format!("Last night's run\n\n{}\n\n", OPTUNA.to_uppercase()),
    ] {
        let lab = Lab::new();
        lab.write("export", saved);
        lab.json(&format!("tpe-study init {SPACE}; trial-push --import < export"));
        let params = json!([
            {"lr": 0.01, "layers": 2, "opt": "sgd", "nesterov": true},
            {"lr": 0.5, "layers": 8, "opt": "adam"},
            {"lr": 0.0002, "layers": 3, "opt": "sgd", "nesterov": false},
            {"lr": 0.25, "layers": 4, "opt": "adam"},
        ]);
        assert_eq!(
            essentials(&lab.trials()),
            [params, json!(["complete", "failed", "pruned", "complete"]), json!([2.01, null, null, 4.25])]
        );
    }
}

#[test]
fn a_complete_row_without_a_score_is_imported_as_failed() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 4"));
    assert_eq!(
        lab.one(r"printf 'value,params_x,state\n,0.5,COMPLETE\n' | trial-push --import")["state"],
        "failed"
    );
    lab.says(0, "trial-push --import < /dev/null", "no finished trial");
}

#[test]
fn pots_export_is_read() {
    let lab = Lab::new();
    let choices = json!([{"quantize": 0}, {"quantize": 1, "mode": "symmetric"}]);
    lab.write("c.json", json!({"space": {"conv": {"type": "categorical", "choices": choices}}, "optimizer": {"params": {"max_trials": 9, "accuracy_loss": 2}}}));
    let rows = [
        ",acc,lat,acc_loss,lat_diff,quantization_ratio,real_quantization_ratio,exec_time,params,status,node,loss",
        "0,{'map': 0.8},10.0,0.0,1.0,0.0,0.0,1.5,{'conv': {'quantize': 0}},ok,no_name,40.0",
        "1,{'map': 0.79},4.0,0.0125,2.5,1.0,0.9,3.1,\"{'conv': {'mode': 'symmetric', 'quantize': 1}}\",ok,box,0.0",
    ];
    lab.write("export", rows.join("\n"));
    lab.json("tpe-study init --config c.json; trial-push --import < export");
    let best = lab.one("tpe-study best");
    assert_eq!(
        (&best["params"]["conv"], &best["node"], &best["versus_baseline"]["speedup"]),
        (&choices[1], &json!("box"), &json!(2.5))
    );
    assert_eq!(
        best["metrics"],
        json!({"accuracy": 0.79, "map": 0.79, "latency_ms": 4.0, "quantization_ratio": 0.9})
    );
}

#[test]
fn our_export_is_safe_in_a_spreadsheet_and_imports_again() {
    let lab = Lab::new();
    lab.write("space", json!({"f": {"type": "categorical", "choices": ["=1+1", "@x,\"y\"\nz", -2]}}));
    let trial = "sh -c '[ {trial} != 3 ] && echo -{trial}'";
    lab.json(&format!(
        "tpe-suggest --space space --trials 3 --node=-node --follow | trial-run -- {trial} | trial-push"
    ));
    let export = lab.exits(0, "tpe-study trials --csv | tee export").0;
    let mut reader = csv::Reader::from_reader(export.as_bytes());
    assert_eq!(
        reader.headers().unwrap().iter().take(5).collect::<Vec<_>>(),
        ["trial", "state", "node", "loss", "params_f"]
    );
    for row in reader.records().map(Result::unwrap) {
        assert_eq!(&row[2], "'-node");
        assert!(
            row.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@']) || cell.parse::<f64>().is_ok()),
            "{row:?}"
        );
    }
    lab.json(
        "tpe-study init --study copy --space space --trials 3; trial-push --study copy --import < export",
    );
    let [original, copy] =
        [lab.trials(), lab.json("tpe-study trials --study copy")].map(|trials| essentials(&trials));
    assert_eq!((&copy[..2], &copy[2]), (&original[..2], &json!([-1.0, -2.0, null])));
}

#[test]
fn optunas_best_trial_is_ours_despite_attributes_constraints_and_half_drawn_trials() {
    let lab = Lab::new();
    let choices = |choices| json!({"type": "categorical", "choices": choices});
    let space = json!({
        "version": choices(json!(["3.9", "3.10", "007"])), "depth": choices(json!([null, 3, 5])),
        "C": {"type": "float", "low": 1e-4, "high": 1}, "c": choices(json!(["None", "NA", "", " x"])),
    });
    lab.write("space", space);
    lab.write("export", include_str!("../../../testdata/optuna-odd.csv"));
    lab.json("tpe-study init --space space --trials 9; trial-push --import < export");
    assert_eq!(
        column(&lab.trials(), "/state"),
        json!(["failed", "pruned", "failed", "complete", "complete", "failed"])
    );
    // Optuna's own best_params and best_value.
    let best = lab.one("tpe-study best");
    assert_eq!(best["params"], json!({"version": "3.9", "depth": 3, "C": 0.0011539490593862685, "c": ""}));
    assert_eq!(best["metrics"]["loss"], 0.0011539490593862685);
}

#[test]
fn a_column_that_could_be_either_of_two_things_is_refused() {
    let lab = Lab::new();
    lab.json(&format!(
        "tpe-study init {X} 9 --maximize acc; tpe-study init --study two {X} 9 --minimize a --minimize b"
    ));
    let import = |table: &str| format!(r"printf '{table}\n' | trial-push --import");
    lab.says(2, &import(r"value,params_x,user_attrs_acc\n0.7,0.5,0.9"), "user_attrs_acc");
    lab.says(2, &(import(r"value,params_x\n0.7,0.5") + " --study two"), "which objective");
    assert_eq!(
        lab.one(&import(r"value,params_x,user_attrs_acc\n0.7,0.5,0.7"))["metrics"],
        json!({"acc": 0.7})
    );
}

#[test]
fn our_trials_come_back_whole_whatever_their_metrics_are_called() {
    let lab = Lab::new();
    let names = [
        "loss",
        "Loss",
        "value",
        "values_0",
        "number",
        "duration",
        "error",
        "State",
        "user_attrs_a",
        "params_x",
        "-d",
        "lat",
        "acc_loss",
    ];
    lab.write(
        "metrics",
        Value::from_iter(names.into_iter().zip(1..).map(|(name, at)| (name, f64::from(at) + 0.5))),
    );
    let space = |more: Value| json!({"x": {"type": "int", "low": 1, "high": 9}, "new": more});
    lab.write("wider", json!({"space": space(json!({"type": "categorical", "choices": [null, "", "a"]})), "baseline": {"x": 0}}));
    lab.write("c.json", json!({"baseline": {"x": 0}}));
    let rest = r#"--node=@n --follow | trial-run -- sh -c 'echo "=a, \"b\"" >&2; [ {trial} != 2 ] && cat metrics' | trial-push"#;
    lab.json(&format!("tpe-suggest --config c.json --param x=1..9 --trials 3 {rest}; tpe-study extend 3 --space wider; tpe-suggest {rest}"));
    let whole = |trials: &[Value]| {
        ["/params", "/state", "/metrics", "/node", "/error", "/failure"].map(|at| column(trials, at))
    };
    let original = whole(&lab.trials());
    for (copy, form) in [("lines", ""), ("table", "--csv")] {
        lab.one(&format!("tpe-study init --study {copy} --config c.json --param x=1..9 --trials 6; tpe-study extend --study {copy} --space wider > extended"));
        lab.json(&format!("tpe-study trials {form} | trial-push --study {copy} --import"));
        assert_eq!(whole(&lab.json(&format!("tpe-study trials --study {copy}"))), original, "{copy}");
        assert_eq!(lab.says(0, &format!("tpe-study trials {form} | trial-push --import"), "skipped 6"), "");
    }
}

#[test]
fn a_lines_state_counts_in_any_tools_words() {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init {X} 9"));
    let line =
        |(x, state)| format!("{}\n", json!({"params": {"x": x}, "metrics": {"loss": 0}, "state": state}));
    lab.write(
        "lines",
        [(0.1, "FAIL"), (0.2, "pruned"), (0.3, "RUNNING"), (0.4, "COMPLETE")].map(line).concat(),
    );
    assert_eq!(
        column(&lab.json("trial-push --import < lines"), "/state"),
        json!(["failed", "pruned", "complete"])
    );
}

#[test]
fn results_in_utf_16_gzip_or_latin_1_are_read() {
    let lab = Lab::new();
    lab.json("tpe-study init --param city=Zürich,Genève,Köln,Nîmes --trials 4");
    for (city, encode) in
        [("Zürich", "iconv -f utf-8 -t utf-16"), ("Genève", "iconv -f utf-8 -t latin1"), ("Köln", "gzip")]
    {
        lab.write("line", json!({"params": {"city": city}, "metrics": {"loss": 1}}));
        assert_eq!(lab.one(&format!("{encode} < line | trial-push --import"))["params"]["city"], city);
    }
    let line =
        lab.one("tpe-suggest | trial-run --result result -- sh -c 'echo 7 | iconv -t utf-16 > result'");
    assert_eq!(line["metrics"]["loss"], 7);
}
