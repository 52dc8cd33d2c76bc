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
    // What the release that wrote it ends in, on the bins of that release.
    assert_eq!(scratch.json("pgbm-predict --model model --input credit.csv")[0]["mean"], 1192.1172841259943);

    // One that does not fit leaves no trace of those bins.
    scratch.write("model.checkpoint", include_bytes!("../../../testdata/credit-v1.checkpoint"));
    let fit = format!("{fit} --learning-rate 0.2");
    assert!(scratch.model(&fit) == scratch.model(&fit) && scratch.path("model.set-aside").exists());
}

#[test]
fn a_checkpoint_of_other_data_or_parameters_is_not_used() {
    let scratch = Scratch::new();
    scratch.start(&format!("{FIT} {ENDLESS}")).signal(Signal::SIGUSR1);
    let checkpoint = scratch.read("model.checkpoint");
    for (change, flags) in
        [("true", "--reg-lambda 2"), ("true", "--loss huber"), ("sed -i 2s/846/847/ credit.csv", "")]
    {
        scratch.write("model.checkpoint", &checkpoint);
        let (stdout, stderr) = scratch.exits(0, &format!("{change}; {FIT} --model model {flags}"));
        assert!(stderr.contains("starting afresh") && !stdout.contains("resumed"), "{stderr}");
        assert!(scratch.read("model.set-aside") == checkpoint && !scratch.path("model.checkpoint").exists());
    }
}

#[test]
fn a_checkpoint_is_checked_against_the_loss_program() {
    let scratch = Scratch::new();
    scratch.exits(0, "sed -i 200q credit.csv && cp $TESTDATA/../scripts/losses/aggregate.py loss.py");
    let fit = format!("{FIT} --variance leaves --loss-command 'python3 loss.py'");
    let (_, last) = scratch.start(&format!("{fit} {ENDLESS}")).signal(Signal::SIGUSR1);
    let saved = serde_json::from_str::<Value>(&last).unwrap()["trees"].as_u64().unwrap();
    let (fit, checkpoint) = (format!("{fit} --n-estimators {}", saved + 3), scratch.read("model.checkpoint"));
    // A comment changes no gradient. The other edit makes shortages cost double.
    for (edit, resumes) in [("$a# a comment", true), ("s/(error + mean)/(error + min(error, 0))/", false)] {
        scratch.write("model.checkpoint", &checkpoint);
        let events = scratch.json(&format!("sed -i '{edit}' loss.py && {fit} --model model"));
        assert_eq!(events[1]["event"] == "resumed", resumes, "{edit}");
        assert!(scratch.read("model") == scratch.model(&fit), "{edit}");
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

/// Kills a fit under `launcher` once it has a checkpoint, twice, and then finishes it alone.
pub fn survives_kills(launcher: &str, flags: &str) {
    let scratch = Scratch::new();
    let fit = format!("{FIT} --n-estimators 1500 --checkpoint --report-every 1 {flags}");
    for _ in 0..2 {
        // The last rank is killed, once the checkpoint is newer than the one that it started from.
        let victim = if launcher.is_empty() { "$!" } else { "$(pgrep -n -P $!)" };
        let wait = "until [ model.checkpoint -nt mark ] || ! kill -0 $!; do sleep 0.01; done";
        scratch.exits(
            0,
            &format!(
                "touch mark; {launcher} {fit} --model model >/dev/null & {wait}; kill -9 {victim}; ! wait $!"
            ),
        );
        assert!(!scratch.path("model").exists());
    }
    assert_eq!(scratch.json(&format!("{fit} --model model --verbose 1"))[1]["event"], "resumed");
    assert_eq!(scratch.exits(0, "ls -A | grep model").0, "model\n");
    assert!(scratch.read("model") == scratch.model(&format!("{fit} --verbose 1")));
}

#[test]
fn a_killed_fit_ends_in_the_same_bytes() {
    survives_kills("", "--loss poisson --bagging-fraction 0.8");
}

#[test]
fn a_fit_that_is_stopped_while_it_calibrates_keeps_the_earlier_fits() {
    let scratch = Scratch::new();
    let fit = format!("{FIT} --n-estimators 2000 --report-every 2000 --model model");
    // The only line of progress comes when the model's own trees are done.
    let (exit, last) = scratch.start(&fit).signal(Signal::SIGUSR1);
    assert_eq!((exit, &*last), (Some(75), r#"{"event":"stopped","trees":2000}"#));
    let events = scratch.json(&fit);
    assert_eq!((events.len(), &events[1]["trees"]), (3, &2000.into()));
    assert!(scratch.read("model") == scratch.model(fit.trim_end_matches("--model model")));
}

#[test]
fn files_of_format_2_open() {
    let scratch = Scratch::new();
    let fit = "pgbm-fit --train credit.csv --target Price --max-leaves 2 --loss huber --n-estimators 60";
    let events =
        scratch.json(&format!("cp $TESTDATA/credit-v2.checkpoint model.checkpoint; {fit} --model model"));
    assert_eq!(events[1], serde_json::json!({"event": "resumed", "trees": 60}));
    assert!(scratch.read("model") == scratch.model(fit));
    let forecast = &scratch.json("pgbm-predict --model $TESTDATA/credit-v2.model --input credit.csv")[0];
    assert_eq!(
        *forecast,
        serde_json::json!({"mean": 1240.890069552209, "sd": 456.4381826136563, "quantiles": [738.0, 1160.0, 1872.0]})
    );
}

#[test]
fn files_of_format_3_open() {
    let scratch = Scratch::new();
    let fit = "pgbm-fit --train credit.csv --target Price --max-leaves 2 --weight Amount --n-estimators 60";
    let events =
        scratch.json(&format!("cp $TESTDATA/credit-v3.checkpoint model.checkpoint; {fit} --model model"));
    assert_eq!(events[1], serde_json::json!({"event": "resumed", "trees": 60}));
    assert!(scratch.read("model") == scratch.model(fit));
    let forecast = &scratch.json("pgbm-predict --model $TESTDATA/credit-v3.model --input credit.csv")[0];
    assert_eq!(
        *forecast,
        serde_json::json!({"mean": 1277.9414387590132, "sd": 364.5473985070318, "quantiles": [835.0, 1180.0, 1831.0]})
    );
}
