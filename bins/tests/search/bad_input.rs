//! Mistakes: each gets exit 2 and one message with its place, and changes nothing.

use serde_json::json;

use crate::lab::{ECHO, Lab, X};

#[track_caller]
fn refuses(lab: &Lab, line: &str, words: &str) {
    let (stdout, stderr) = lab.exits(2, line);
    assert!(stdout.is_empty() && stderr.lines().count() == 1 && stderr.contains(words), "{line}\n{stderr}");
}

#[test]
fn a_bad_config_is_placed_and_creates_nothing() {
    let lab = Lab::new();
    let space = r#""space": {"x": {"type": "float", "low": 0, "high": 1}}"#;
    let params = |keys| {
        format!(r#"{{{space}, "optimizer": {{"name": "Tpe", "params": {{"max_trials": 5, {keys}}}}}}}"#)
    };
    for (config, words) in [
        ("{\n\"space\": {\"x\" 1}}".to_owned(), "c.json: line 2, column 15"),
        (
            "{\"space\": {\n\"x\": {\"type\": \"float\", \"low\": 2, \"high\": 1}}}".into(),
            "line 2, column 44, at space: parameter \"x\": low (2) is above",
        ),
        (
            r#"{"space": {"x": {"type": "flaot"}}}"#.into(),
            "at space.x.type: unknown value \"flaot\"; did you mean \"float\"?",
        ),
        (format!("{{{space}}}"), "no budget"),
        (r#"{"optimizer": {"params": {"max_trials": 5}}}"#.into(), "--space FILE"),
        (params(r#""max_minuts": 1"#), "did you mean \"max_minutes\"?"),
        (params(r#""multinode": {"mode": "mastre"}"#), "did you mean \"master\"?"),
        (params(r#""benchmark": {"api_type": "synk"}"#), "did you mean \"sync\"?"),
        (params(r#""trials_load_method": "coldstart""#), "did you mean \"cold_start\"?"),
        (params(r#""expected_quantization_ratio": 1"#), "expected_quantization_ratio is 1"),
        (params(r#""preset": {"x": 2}"#), "preset: \"x\" is 2, outside 0.0..1.0"),
        ("[".repeat(100_000), "c.json: line 1"),
    ] {
        lab.write("c.json", config);
        refuses(&lab, "tpe-suggest --config c.json", words);
    }
    refuses(&lab, "tpe-suggest --config missing.json", "missing.json: No such file");
    refuses(&lab, "tpe-suggest --config /dev/zero", "binary data");
    refuses(&lab, "tpe-suggest --config <(yes 2>/dev/null)", "larger than the limit");
    refuses(&lab, "tpe-study status", "there is no study");
    refuses(&lab, &format!("tpe-suggest {X} 1 --store c.json"), "is a file");
    refuses(&lab, &format!("tpe-suggest {X} 1 --store redis://localhost"), "no kind of store");
    lab.says(2, "tpe-suggest --wait 0.1", "there is no study");
    assert!(!lab.path("store").exists());
}

#[test]
fn another_space_or_objective_is_refused_with_the_difference() {
    let lab = Lab::new();
    lab.json(&format!("tpe-suggest {X} 5 | {ECHO}"));
    refuses(
        &lab,
        "tpe-suggest --param x=0.0..2 --trials 5",
        "\"x\" is 0.0..1.0 in the study, but 0.0..2.0 here",
    );
    refuses(
        &lab,
        &format!("tpe-study init {X} 5 --maximize loss"),
        "\"minimize loss\" in the study, but \"maximize loss\" here",
    );
    refuses(&lab, &format!("tpe-study best --study {}x", lab.tag), &format!("did you mean \"{}\"?", lab.tag));
    lab.says(0, &format!("tpe-study init {X} 9"), "keeps its budget of 5");
    assert_eq!(lab.trials().len(), 1);
}

#[test]
fn a_bad_line_is_placed_and_earlier_results_are_kept() {
    let lab = Lab::new();
    lab.write("ticket", lab.one(&format!("tpe-suggest {X} 5")));
    for tool in ["trial-run -- true", "latency-bench -- true", "trial-push", "trial-push --import"] {
        refuses(&lab, &format!("printf '\\n{{\"trial\": }}' | {tool}"), "standard input, line 2, column 11");
        refuses(
            &lab,
            &format!("echo '{{\"params\": 3}}' | {tool}"),
            "line 1: \"params\" is 3; make it an object",
        );
    }
    refuses(&lab, "trial-push < ticket", "pass it through trial-run first");
    refuses(&lab, "echo '{\"trial\": 9, \"metrics\": {}}' | trial-push", "has no trial 9");
    let echo = lab.says(2, &format!("{{ cat ticket; printf '\\nnonsense\\n'; }} | {ECHO}"), "line 2");
    assert_eq!((echo.lines().count(), &lab.status()["complete"]), (1, &json!(1)));
}

#[test]
fn each_tool_has_an_example_suggests_flags_and_loads_no_mpi() {
    let lab = Lab::new();
    for (tool, slip, meant) in [
        ("tpe-study", "--stoer", "--store"),
        ("tpe-suggest", "--folow", "--follow"),
        ("trial-run", "--timout", "--timeout"),
        ("latency-bench", "--onec", "--once"),
        ("trial-push", "--imprt", "--import"),
    ] {
        assert!(
            lab.exits(0, &format!("{tool} --help")).0.rsplit_once("Example:\n").unwrap().1.contains(tool)
        );
        lab.says(2, &format!("{tool} {slip}"), &format!("'{meant}'"));
        assert!(!lab.exits(0, &format!("ldd \"$(command -v {tool})\"")).0.contains("libmpi"));
    }
}

#[test]
fn the_trainer_holds_no_database_driver() {
    let has_driver = |tool| {
        Lab::new()
            .exits(0, &format!("grep -c serverSelectionTimeoutMS -i \"$(command -v {tool})\" || true"))
            .0
            != "0\n"
    };
    assert_eq!(["tpe-suggest", "pgbm-fit"].map(has_driver), [true, false]);
}
