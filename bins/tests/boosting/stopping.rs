//! Signals, resumption, and two trainers on one model.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::scratch::Scratch;

const FIT: &str = "pgbm-fit --train credit.csv --target Price --max-leaves 4 --threads 1";
const ENDLESS: &str = "--model model --n-estimators 100000000";

/// Stops a fit under `launcher`, and checks that resuming it alone gives the bytes of an undisturbed run.
pub fn resumes_exactly(launcher: &str, signal: Signal, flags: &str) {
    let scratch = Scratch::new();
    scratch.write("model", "old");
    let (exit, last) = scratch.start(&format!("{launcher} {FIT} {ENDLESS} {flags}")).signal(signal);
    assert_eq!((exit, scratch.read("model")), (Some(75), b"old".to_vec()));
    let saved = serde_json::from_str::<Value>(&last).unwrap()["trees"].as_u64().unwrap();

    let fit = format!("{FIT} {flags} --n-estimators {}", saved + 40);
    let events = scratch.json(&format!("{fit} --model model"));
    assert_eq!(events[1], serde_json::json!({"event": "resumed", "trees": saved}));
    assert!(!scratch.path("model.checkpoint").exists());
    assert!(scratch.read("model") == scratch.model(&fit));
}

#[test]
fn a_signalled_fit_resumes_to_the_same_bytes() {
    resumes_exactly("", Signal::SIGUSR1, "");
    resumes_exactly("", Signal::SIGTERM, "--bagging-fraction 0.5 --feature-fraction 0.5");
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    let scratch = Scratch::new();
    scratch.write("model.checkpoint", include_bytes!("../../../testdata/credit-v1.checkpoint"));
    let fit = format!("{FIT} --n-estimators 300");
    assert_eq!(scratch.json(&format!("{fit} --model model"))[1]["event"], "resumed");
    assert!(scratch.read("model") == scratch.model(&fit));
}

#[test]
fn a_checkpoint_of_other_data_or_parameters_is_not_used() {
    let scratch = Scratch::new();
    scratch.start(&format!("{FIT} {ENDLESS}")).signal(Signal::SIGUSR1);
    let checkpoint = scratch.read("model.checkpoint");
    for (change, flags) in [("true", "--reg-lambda 2"), ("sed -i 2s/846/847/ credit.csv", "")] {
        scratch.write("model.checkpoint", &checkpoint);
        let (stdout, stderr) = scratch.exits(0, &format!("{change}; {FIT} --model model {flags}"));
        assert!(stderr.contains("starting afresh") && !stdout.contains("resumed"), "{stderr}");
    }
}

#[test]
fn a_live_trainer_keeps_its_model_and_a_killed_one_does_not() {
    let scratch = Scratch::new();
    let first = scratch.start(&format!("{FIT} {ENDLESS}"));
    scratch.refuses(&format!("{FIT} --model model"), "another pgbm-fit is training this model");
    first.signal(Signal::SIGKILL);
    assert!(!scratch.path("model").exists());
    assert!(!scratch.model(FIT).is_empty());
}
