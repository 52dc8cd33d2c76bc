//! Stopping in every way, and going on.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::toy::{STEP, Scratch, number};

const VALIDATED: &str = "--valid-sets valid.tsv --valid-freq 4u --keep-best --early-stopping 0";

/// Without the fields that tell of time.
fn facts(lines: Vec<Value>) -> Vec<Value> {
    let fields = ["event", "update", "labels", "loss", "cross-entropy", "stalled"];
    lines.into_iter().map(|line| fields.iter().map(|&field| line[field].clone()).collect()).collect()
}

#[test]
fn a_later_limit_goes_on_bit_for_bit_and_a_finished_run_does_nothing() {
    let scratch = Scratch::new();
    let step = format!("{STEP} {VALIDATED} --disp-freq 3u");
    let straight = facts(scratch.json(&format!("{step} --after 2e --model straight.safetensors")));
    scratch.exits(0, &format!("{step} --after 7u"));
    let rest = facts(scratch.json(&format!("{step} --after 2e")));
    assert_eq!(rest[1][0], "resumed");
    assert!(straight.ends_with(&rest[2..]), "{straight:?}\n{rest:?}");
    scratch.exits(0, "cmp model.safetensors straight.safetensors && rm model.safetensors");
    let again = facts(scratch.json(&format!("{step} --after 2e")));
    assert_eq!(again[2..], straight[straight.len() - 1..]);
    scratch.exits(0, "cmp model.safetensors straight.safetensors");
}

/// Stops a run under `launcher`, and resumes it with the same.
pub fn resumes_exactly(launcher: &str, signal: Signal) {
    let (scratch, step) = (Scratch::new(), format!("{launcher} {STEP}"));
    let (exit, last) = scratch.start(&step).signal(signal);
    assert_eq!(exit, Some(75));
    let step = format!("{step} --after {}u", number(&serde_json::from_str(&last).unwrap(), "update") + 3.0);
    assert_eq!(scratch.events("update", &step).len(), 3);
    assert!(scratch.read("model.safetensors") == scratch.trained(&step));
}

#[test]
fn a_signal_saves_and_exits_75() {
    resumes_exactly("", Signal::SIGUSR1);
    resumes_exactly("", Signal::SIGTERM);
}

#[test]
fn kills_at_any_moment_lose_nothing_and_leave_nothing() {
    let scratch = Scratch::new();
    // Saving takes most of this run's time, so that is where most kills fall.
    let step = format!("{STEP} {VALIDATED} --save-freq 1u --overwrite --after 60u");
    scratch.exits(0, &format!("for ms in 005 012 020 027 033 041 050 062 075 090 110; do timeout -s KILL 0.$ms {step} --model run/m.npz; done; {step} --model run/m.npz"));
    scratch
        .exits(0, &format!("{step} --model straight/m.npz && diff -r --exclude '*.corpus' run straight >&2"));
    // What a kill leaves between the corpus index's rename and the end of its lock.
    scratch.exits(0, &format!("touch run/m.npz.corpus.lock && {step} --model run/m.npz && diff -r --exclude '*.corpus' run straight >&2"));
}

#[test]
fn a_live_trainer_keeps_its_model_and_a_killed_one_does_not() {
    let scratch = Scratch::new();
    let first = scratch.start(STEP);
    scratch.refuses(STEP, "another nmt-step is training this model");
    first.signal(Signal::SIGKILL);
    scratch.exits(0, &format!("{STEP} --after 1u"));
}

#[test]
fn what_has_changed_is_refused_by_name() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 2u && sed 7s/e/a/ train.de > other.de && nmt-vocab --size 120 --out other.spm valid.tsv train.de"));
    let saved = scratch.read("model.safetensors.checkpoint");
    for (flags, name) in [
        ("--train-sets train.en other.de", "the corpus other.de has changed"),
        ("--vocabs joint.spm other.spm", "the vocabulary other.spm has changed"),
        ("--max-length 40", "--max-length"),
        ("--dim-emb 16", "--dim-emb, which was \"32\", has changed"),
        ("--normalize-gradient", "--normalize-gradient has changed"),
        ("--seed 4", "--seed, which was 3"),
        ("--optimizer sgd", "--optimizer has changed"),
    ] {
        scratch.refuses(&format!("{STEP} --after 4u {flags}"), name);
        scratch.refuses(&format!("{STEP} --after 4u {flags}"), "--restart");
    }
    assert!(scratch.read("model.safetensors.checkpoint") == saved);
    let other = format!("{STEP} --train-sets train.en other.de --after 4u");
    assert_eq!(
        scratch
            .events(
                "update",
                &format!("gzip -k train.en && {STEP} --train-sets train.en.gz train.de --after 3u")
            )
            .len(),
        1
    );
    assert_eq!(scratch.events("update", &format!("{other} --no-restore-corpus")).len(), 1);
    for _ in 0..2 {
        assert_eq!(scratch.events("update", &format!("{other} --restart")).len(), 4);
    }
}

#[test]
fn a_stopped_restart_resumes() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --restart");
    let stop =
        || number(&serde_json::from_str(&scratch.start(&step).signal(Signal::SIGUSR1).1).unwrap(), "update");
    let first = stop();
    let second = scratch.start(&format!("{step} > >(tee lines)"));
    second.signal(Signal::SIGUSR1);
    let resumed = &scratch.events("resumed", "cat lines")[0];
    assert_eq!(number(resumed, "update"), first);
}

#[test]
fn a_damaged_checkpoint_or_model_is_noticed() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u"));
    for (file, line) in [("model.safetensors.checkpoint", STEP), ("model.safetensors", crate::toy::TRANSLATE)]
    {
        let mut bytes = scratch.read(file);
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        scratch.write(file, &bytes);
        scratch.refuses(line, "does not match its checksum");
        scratch.write(file, &bytes[..middle]);
        scratch.refuses(line, "not a whole safetensors file");
    }
}

#[test]
fn divergence_stops_the_run_and_keeps_the_last_good_checkpoint() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --optimizer sgd --clip-norm 0 --normalize-gradient");
    scratch.exits(0, &format!("{step} --after 2u"));
    let saved = ["model.safetensors", "model.safetensors.checkpoint"].map(|file| (file, scratch.read(file)));
    for flags in ["--after 50u", "--after 3u", "--after 50u --save-freq 1u"] {
        let (stdout, stderr) = scratch.exits(1, &format!("{step} --learn-rate 1e30 {flags}"));
        assert!(stderr.contains("not finite") && !stdout.contains("null"), "{stdout}{stderr}");
        assert!(saved.iter().all(|(file, bytes)| scratch.read(file) == *bytes));
    }
    assert_eq!(scratch.events("update", &format!("{step} --after 4u")).len(), 2);
}

#[test]
fn numbered_copies_are_kept_and_a_model_alone_is_a_start() {
    let scratch = Scratch::new();
    let first = scratch.events("update", &format!("{STEP} --after 20u --save-freq 10u"));
    scratch.exits(0, "test -s model.iter10.safetensors && cmp model.iter20.safetensors model.safetensors && rm *.checkpoint");
    let second = scratch.events("update", &format!("{STEP} --after 1u"));
    assert!(number(&second[0], "loss") < 0.9 * number(&first[0], "loss"));
}
