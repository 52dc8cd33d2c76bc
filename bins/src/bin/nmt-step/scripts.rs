//! The user's part in validation: a file of translations, and a program that scores it or the model.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use muster_cli::destination::Destination;
use muster_cli::exit::Failure;
use muster_formats::atomic;
use muster_nmt::Error;
use muster_nmt::options::Options;
use muster_nmt::train::Clock;

use crate::files::Files;

/// Writes the translations where `--valid-translation-output` says, if it is given.
pub fn keep_translations(
    options: &Options,
    files: &Files,
    clock: &Clock,
    translations: &[String],
) -> Result<(), Failure> {
    let Some(pattern) = options.path("valid-translation-output")? else { return Ok(()) };
    let fields = [
        ("{U}", clock.updates),
        ("{E}", clock.place.epochs + 1),
        ("{T}", clock.labels),
        ("{B}", clock.updates),
    ];
    let fill = |path: String, (field, number): (&str, u64)| path.replace(field, &number.to_string());
    let path = PathBuf::from(fields.into_iter().fold(pattern.to_string_lossy().into_owned(), fill));
    files.check_output("valid-translation-output", &path)?;
    std::fs::create_dir_all(atomic::folder_of(&path)).map_err(Error::writing(&path))?;
    // Standard output holds only JSON, and its reader may be gone.
    if [Path::new("-"), Path::new("/dev/stdout")].contains(&&*path) {
        let _ = std::io::stderr().write_all(&as_text(translations));
        return Ok(());
    }
    let mut destination = Destination::open(&path).map_err(|refusal| Failure::failed(refusal.message))?;
    destination.put(&as_text(translations))?;
    destination.finish()
}

fn as_text(lines: &[String]) -> Vec<u8> {
    lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect()
}

pub fn score_translations(options: &Options, translations: &[String]) -> Result<f64, Failure> {
    let file = tempfile::NamedTempFile::new()
        .and_then(|mut file| file.write_all(&as_text(translations)).map(|()| file));
    score_file(options, file.map_err(Error::writing(&std::env::temp_dir()))?.path())
}

/// The number that starts the last line that the script prints for `file`.
pub fn score_file(options: &Options, file: &Path) -> Result<f64, Failure> {
    let script = options.path("valid-script-path")?.unwrap_or_default();
    // As in Marian, the path may come with an interpreter or arguments. No shell reads it.
    let text = script.to_string_lossy();
    let words: Vec<&str> = if script.is_file() { vec![&text] } else { text.split_whitespace().collect() };
    let failed = |fault: String| {
        Failure::failed(format!(
            "--valid-script-path {text}: {fault}; it must print a score for the file that it is given"
        ))
    };
    let mut command = Command::new(words.first().unwrap_or(&""));
    command.args(words.iter().skip(1)).args(options.list("valid-script-args")).arg(file);
    let output = command
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| failed(error.to_string()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let last = printed.trim_end().lines().last().unwrap_or_default();
    match last
        .split_whitespace()
        .next()
        .and_then(|word| word.parse().ok())
        .filter(|score: &f64| score.is_finite())
    {
        Some(score) if output.status.success() => Ok(score),
        _ => Err(failed(format!("it printed {last:?} and ended with {}", output.status))),
    }
}
