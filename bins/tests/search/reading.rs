//! Getting answers from a study without another program: the winner's point, a pick from a front, and what went wrong.

use serde_json::{Value, json};

use crate::lab::{Lab, column};

fn imported(flags: &str, results: impl Iterator<Item = Value>) -> Lab {
    let lab = Lab::new();
    lab.one(&format!("tpe-study init --trials 999 {flags}"));
    lab.write("results", String::from_iter(results.map(|line| format!("{line}\n"))));
    lab.json("trial-push --import < results");
    lab
}

#[test]
fn a_limit_picks_one_trial_from_a_front() {
    let results = [(0.7, 5), (0.8, 19), (0.8, 15), (0.9, 20), (0.6, 30)].into_iter().zip(1..);
    let line = |((accuracy, ms), x)| json!({"params": {"x": x}, "metrics": {"accuracy": accuracy, "latency_ms": ms}});
    let lab = imported("--param x=1..9 --maximize accuracy --minimize latency_ms", results.map(line));
    for (limits, points) in [
        ("", json!([4, 3, 1])),
        ("--where 'latency_ms<20'", json!([3])),
        ("--where 'latency_ms<=20'", json!([4])),
        ("--where 'accuracy>0.65'", json!([1])),
        ("--where 'x<3' --where 'latency_ms < 20'", json!([2])),
    ] {
        assert_eq!(column(&lab.json(&format!("tpe-study best --params {limits}")), "/x"), points, "{limits}");
    }
    assert_eq!(lab.says(3, "tpe-study best --where 'latency_ms<1'", "passes --where"), "");
    lab.says(2, "tpe-study best --where 'latency<20'", "latency_ms");
    lab.says(2, "tpe-study best --params env", "3 trials are on the front");
}

#[test]
fn the_winners_values_reach_a_shell_as_text() {
    let result = json!({"params": {"lr": 0.001, "name": "it's $(touch hacked)"}, "metrics": {"loss": 1}});
    let lab = imported(r#"--param lr=1e-3,1 --param "name=it's \$(touch hacked),b""#, [result].into_iter());
    let (printed, _) = lab.exits(0, r#"eval "$(tpe-study best --params env)"; echo "$lr $name""#);
    assert_eq!((printed.as_str(), lab.path("hacked").exists()), ("1e-3 it's $(touch hacked)\n", false));
}

#[test]
fn failures_are_grouped_by_cause_with_their_region() {
    let lab = Lab::new();
    let memory = r#"if [ $1 -ge 12 ]; then echo "out of <memory>: tried $1.5 GiB" >&2; exit 1; fi"#;
    lab.write("trial", format!("{memory}\nif [ $1$2 = 3a ]; then exit 2; fi; echo $1"));
    let node = "tpe-suggest --param batch=1..16 --param act=a,b --trials 32 --sampler random --follow";
    lab.json(&format!("{node} | trial-run --max-failures 0 -- sh trial {{batch}} {{act}} | trial-push"));
    let groups = lab.status()["failures"].as_array().unwrap().clone();
    assert_eq!(column(&groups, "/count"), json!([10, 1]));
    assert_eq!(
        column(&groups, "/where"),
        json!([{"conditions": ["batch >= 12"], "hits": 10, "trials": 10}, null])
    );
    assert_eq!(lab.json("tpe-study trials --state failed").len(), 11);
    assert_eq!(lab.exits(0, "tpe-study trials --csv --state complete,pruned").0.lines().count(), 22);
    let page = lab.exits(0, "tpe-study report").0;
    assert!(page.contains("batch &gt;= 12 (10 of 10 trials there)") && !page.contains("<memory>"));
}

#[test]
fn status_says_when_the_winner_may_be_luck_and_when_to_stop() {
    let status = |noise: f64, count: u32| {
        let line = |index: u32| {
            let (x, luck) =
                ((f64::from(index) * 0.618034).fract(), (f64::from(index * index) * 0.754877).fract());
            json!({"params": {"x": x}, "metrics": {"loss": (x - 0.4).powi(2) + noise * luck}})
        };
        imported("--param x=0.0..1", (0..count).map(line)).status()
    };
    let (exact, noisy, young) = (status(0.0, 200), status(0.05, 80), status(0.05, 10));
    assert_eq!((&exact["tied"], &exact["converged"]), (&json!([]), &json!(true)));
    assert!(noisy["tied"][0] == noisy["best"]["trial"] && noisy["tied"][2].is_number(), "{noisy}");
    assert!(noisy["advice"][0].as_str().unwrap().contains("cannot be told apart"));
    assert_eq!((&young["advice"], &young["converged"]), (&json!([]), &json!(false)));
}
