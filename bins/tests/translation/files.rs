//! No output replaces an input.

use std::os::unix::fs::PermissionsExt;

use crate::toy::{STEP, Scratch, TRANSLATE};

#[test]
fn the_trainer_spares_all_that_it_reads() {
    let scratch = Scratch::new();
    scratch.write("score.sh", "echo 1");
    scratch.exits(0, "ln -s valid.de link && cp valid.de out1 && cp train.de m.npz.checkpoint && cp toy.yml c.npz.decoder.yml");
    let snapshot = "cksum toy.yml joint.spm train.* valid.* score.sh out1 m.npz.checkpoint c.npz.decoder.yml";
    let before = scratch.exits(0, snapshot).0;
    let step = format!("{STEP} --after 1u --valid-sets valid.en valid.de");
    for flags in [
        "--valid-translation-output link",
        "--valid-translation-output joint.spm",
        "--valid-translation-output score.sh --valid-script-path 'sh score.sh'",
        "--log train.en",
        "--valid-log toy.yml",
        "--write-gradient train.de",
        "--train-sets train.en m.npz.checkpoint --model m.npz --restart",
        "--config c.npz.decoder.yml --model c.npz",
        "--valid-sets valid.en out1 --valid-translation-output 'out{U}' > /dev/null",
    ] {
        scratch.refuses(&format!("{step} {flags}"), "would replace the input");
    }
    for flags in [
        "--log ./model.safetensors",
        "--write-gradient model.safetensors",
        "--valid-translation-output a --log a",
    ] {
        scratch.refuses(&format!("{step} {flags}"), "would write it");
    }
    assert_eq!(scratch.exits(0, snapshot).0, before);
}

#[test]
fn the_translator_does_so_too_and_keeps_links_and_modes() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u && cp valid.en out.partial && ln valid.en same"));
    let before = scratch.exits(0, "cksum *").0;
    for flags in [
        "--output valid.en < valid.en",
        "--output same --input valid.en",
        "--output out --input out.partial",
        "--output valid.de --score valid.en valid.de",
        "--output model.safetensors.decoder.yml -c model.safetensors.decoder.yml < valid.en",
        "--log joint.spm < valid.en",
    ] {
        scratch.refuses(&format!("{TRANSLATE} {flags}"), "would replace the input");
    }
    assert_eq!(scratch.exits(0, "cksum *").0, before);
    scratch.exits(
        0,
        &format!(
            "touch private && chmod 600 private && ln -s private link && {TRANSLATE} -b 1 -i valid.en -o link"
        ),
    );
    let private = scratch.path("private").metadata().unwrap();
    assert!(scratch.path("link").is_symlink() && private.len() >= 20);
    assert_eq!(private.permissions().mode() & 0o777, 0o600);
}
