//! The recipe, and the ways in which the rate falls.

use nix::sys::signal::Signal;

use crate::toy::{STEP, Scratch, assert_close, number};

fn rates(scratch: &Scratch, flags: &str) -> Vec<f64> {
    let lines = scratch.events("update", &format!("{STEP} --restart {flags}"));
    lines.iter().map(|line| number(line, "learn_rate")).collect()
}

#[test]
fn the_recipe_learns_sooner_than_the_config_that_it_overrules() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --restart --after 100u --valid-sets valid.tsv");
    let [adam, fast] = ["", "--recipe fast"]
        .map(|flags| number(&scratch.events("done", &format!("{step} {flags}"))[0], "cross-entropy"));
    assert!(fast < 0.9 * adam, "{fast}, and Adam has {adam}");
}

#[test]
fn the_recipe_ends_at_zero_in_any_unit_and_flags_overrule_it() {
    let scratch = Scratch::new();
    for end in ["40u", "12Kt", "2e", "2e,1000u"] {
        let rates = rates(&scratch, &format!("--recipe fast --after {end}"));
        let (peak, last) = (rates.iter().copied().fold(0.0, f64::max), rates[rates.len() - 1]);
        assert!(rates[0] < peak && 0.0 < last && last < 0.1 * peak, "{end}: {rates:?}");
    }
    let own = "--recipe fast --after 4u --learn-rate 0.004 --lr-warmup 2";
    assert_eq!(rates(&scratch, &format!("{own} --lr-final-decay 0.5")), [0.002, 0.004, 0.004, 0.002]);
    assert_eq!(rates(&scratch, &format!("{own} --lr-decay-inv-sqrt 1"))[3], 0.002);
    scratch.refuses(&format!("{STEP} --after 5u"), "--optimizer has changed");
    scratch.refuses(&format!("{STEP} --recipe fast"), "--after: the learning rate follows the length");
    scratch.refuses(&format!("{STEP} --recipe fast --after 1u --optimizer sgd"), "give --learn-rate");
    scratch.refuses(&format!("{STEP} --after 1u --precision int8"), "only for translating");
}

/// Stops a run with the recipe under `launcher`, and resumes it with the same.
pub fn recipe_resumes_exactly(launcher: &str, flags: &str) {
    let (scratch, step) = (Scratch::new(), format!("{launcher} {STEP} --recipe fast --after 400u {flags}"));
    assert_eq!(scratch.start(&step).signal(Signal::SIGUSR1).0, Some(75));
    assert_eq!(scratch.events("resumed", &step).len(), 1);
    assert!(scratch.read("model.safetensors") == scratch.trained(&step));
}

#[test]
fn the_recipe_resumes_bit_for_bit() {
    recipe_resumes_exactly("", "");
}

/// Marian 1.12.42 cuts after the same updates, where an epoch of the data is two updates.
#[test]
fn the_rate_is_cut_when_marian_cuts_it_also_after_a_resume() {
    let scratch = Scratch::empty();
    scratch.exits(0, "cp \"$TESTDATA\"/transformer/{pairs.*,words.yml,v1.yml} .");
    let stalling =
        "--valid-sets pairs.src pairs.trg --valid-freq 1u --early-stopping 0 --early-stopping-epsilon 1e9";
    for (flags, cuts) in [
        ("epoch --lr-decay-start 3", [0, 0, 0, 0, 1, 1, 2, 2]),
        ("batches --lr-decay-start 2 --lr-decay-freq 3", [0, 0, 1, 1, 1, 2, 2, 2]),
        ("epoch+batches --lr-decay-start 9 5", [0, 0, 0, 0, 0, 0, 1, 1]),
        (&format!("stalled --lr-decay-start 2 {stalling}"), [0, 0, 0, 1, 1, 2, 2, 3]),
        (&format!("epoch+stalled --lr-decay-start 9 2 {stalling}"), [0, 0, 0, 0, 1, 1, 2, 2]),
    ] {
        let step = format!(
            "nmt-step -c v1.yml --mini-batch 4 --disp-freq 1u -l 0.001 --lr-decay 0.5 --lr-decay-strategy {flags}"
        );
        let lines = ["5u --restart", "8u"]
            .map(|end| scratch.events("update", &format!("{step} --after {end}")))
            .concat();
        assert_eq!(
            Vec::from_iter(lines.iter().map(|line| number(line, "learn_rate"))),
            cuts.map(|cuts| 0.001 * 0.5f64.powi(cuts)),
            "{flags}"
        );
    }
}

#[test]
fn a_cut_may_repeat_the_warm_up_and_reset_the_optimiser() {
    let scratch = Scratch::new();
    let cut = "--lr-decay 0.5 --lr-decay-strategy batches --lr-decay-start 3 --exponential-smoothing 0";
    assert_eq!(
        rates(&scratch, &format!("{cut} --lr-warmup 2 --lr-decay-repeat-warmup --after 5u")),
        [0.005, 0.01, 0.01, 0.0025, 0.005]
    );
    // Adam's first step moves each weight by the whole rate.
    let step =
        format!("{STEP} {cut} --restart --lr-warmup 0 --lr-decay-reset-optimizer --save-freq 3u --after 4u");
    scratch.exits(0, &step);
    let [before, after] = ["model.iter3", "model"].map(|model| {
        scratch
            .json(&format!("tensor-cat convert {model}.safetensors --tensor decoder_ff_logit_out_b"))
            .remove(0)
    });
    for word in 0..120 {
        assert_close(
            (before["data"][word].as_f64().unwrap() - after["data"][word].as_f64().unwrap()).abs(),
            0.005,
            1e-3,
        );
    }
}
