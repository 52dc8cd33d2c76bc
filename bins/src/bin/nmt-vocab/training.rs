//! Trains a vocabulary, writes it, and reports on it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use muster_cli::destination::{Destination, spare_inputs};
use muster_cli::exit::Failure;
use muster_cli::output::{emit, note};
use muster_nmt::vocab::{self, Settings, Trained};
use serde_json::json;

pub fn run(out: &Path, inputs: &[PathBuf], settings: &Settings) -> Result<(), Failure> {
    let start = Instant::now();
    spare_inputs("--out", out, inputs)?;
    // A bad folder should show before training, but a draft held open would outlast a kill.
    if !out.exists() || out.is_file() || out.is_dir() {
        Destination::open(out)?;
    }
    let trained = vocab::train(out, inputs, settings).map_err(Failure::bad_input)?;
    let mut destination = Destination::open(out)?;
    destination.put(&trained.bytes)?;
    destination.finish()?;
    remark_on(&trained, settings);
    emit(&json!({
        "event": "done",
        "size": trained.size,
        "lines": trained.reading.lines,
        "skipped": trained.reading.skipped,
        "characters": trained.characters,
        "dropped_characters": trained.dropped_characters,
        "seconds": start.elapsed().as_secs_f64(),
    }))
}

/// Standard output gets a vocabulary of words, and nothing else.
pub fn print_words(inputs: &[PathBuf], settings: &Settings) -> Result<(), Failure> {
    let trained =
        vocab::train(Path::new("standard output.yml"), inputs, settings).map_err(Failure::bad_input)?;
    remark_on(&trained, settings);
    io::stdout().write_all(&trained.bytes).map_err(Failure::from_output)
}

fn remark_on(trained: &Trained, settings: &Settings) {
    let Trained { size, ref reading, characters, dropped_characters, .. } = *trained;
    if let Some(first) = &reading.first_skipped {
        note(format!("skipped {} of {} lines; the first is {first}", reading.skipped, reading.lines));
    }
    let has_pieces = characters > 0;
    if let Some(wanted) = trained.wanted_size.filter(|&wanted| size < wanted) {
        note(format!("the text is too small for {wanted} ids, so the vocabulary has {size}"));
    } else if characters > size / 2 {
        note(format!(
            "{characters} of the {size} ids are single characters; raise --size or lower --character-coverage"
        ));
    }
    if dropped_characters > 0 && settings.character_coverage.is_none() {
        note(format!(
            "the alphabet does not fit, so its {dropped_characters} rarest characters are spelt in bytes"
        ));
    }
    if !has_pieces && settings.character_coverage.is_some() {
        note("--character-coverage has no effect on a vocabulary of words");
    }
    if trained.is_sampled {
        note("the rare words were sampled to bound the memory; --sample-characters raises the bound");
    }
}
