//! `trial-push --import`: finished trials from elsewhere, as JSON lines or as a CSV export.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use muster::search::cures::cured;
use muster::search::exit_for;
use muster::search::stage::{Event, Stage, bad_line};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::jsonl::MAX_LINE_BYTES;
use muster_formats::text::{self, Stream, Wrapping};
use muster_study::{Import, Study};
use tempfile::NamedTempFile;

/// Lines are checked together and recorded when the input ends or pauses this long, so a bad file adds nothing.
const PAUSE: Duration = Duration::from_millis(500);

fn unreadable(error: io::Error) -> Failure {
    Failure::bad_input(format!("standard input: {error}"))
}

/// Copies a table into a file, but not one endless line.
fn spooled(mut input: impl BufRead) -> Result<NamedTempFile, Failure> {
    let unwritten = |error: io::Error| Failure::failed(format!("{error}; check TMPDIR"));
    let (copy, mut line) = (NamedTempFile::new().map_err(unwritten)?, Vec::new());
    let mut output = io::BufWriter::new(copy.as_file());
    while (&mut input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        if line.len() > MAX_LINE_BYTES {
            return Err(Failure::bad_input(
                "standard input: a line is longer than the limit of 16 MiB; give CSV or JSON lines",
            ));
        }
        output.write_all(&line).map_err(unwritten)?;
        line.clear();
    }
    output.flush().map_err(unwritten)?;
    drop(output);
    Ok(copy)
}

pub fn run(study: &mut Study) -> Result<Exit, Failure> {
    // Not `text::unwrap`, which would refuse a Parquet table.
    let mut input = BufReader::new(Box::new(io::stdin()) as Stream);
    for wrapping in [Wrapping::Gzip, Wrapping::Utf16] {
        if Wrapping::of(input.fill_buf().map_err(unreadable)?) == Some(wrapping) {
            input = BufReader::new(wrapping.remove(Box::new(input)));
        }
    }
    let mut lines = input.fill_buf().map_err(unreadable)?.split(|&byte| byte == b'\n');
    let first = lines.find_map(|line| text::decode(line).trim_start().chars().next());
    let mut import = Import::new(study);
    let mut added = 0;
    // A reader that leaves must not leave an import half done.
    let mut echo = Ok(());
    let mut commit = |import: &mut Import<'_>| {
        let lines = import.commit().map_err(cured)?;
        added += lines.len();
        if echo.is_ok() {
            echo = lines.iter().try_for_each(emit);
        }
        Ok::<_, Failure>(())
    };
    if first.is_none_or(|first| "{[".contains(first)) {
        let mut stage = Stage::<()>::start()?.reading(input);
        while !stage.is_drained() {
            if let Some(exit @ Exit::Interrupted) = stage.halt.reason().map(exit_for) {
                return Ok(exit);
            }
            stage.request_line();
            match stage.wait(if import.is_empty() { Duration::MAX } else { PAUSE }) {
                Some(Event::Line(input)) => {
                    import.add(&input.line).map_err(|fault| bad_line(input.position, fault))?
                }
                Some(Event::End(ended)) => ended?,
                Some(_) => {}
                None => commit(&mut import)?,
            }
        }
    } else {
        import.add_csv(spooled(input)?.path(), "standard input")?;
    }
    commit(&mut import)?;
    if import.offered == 0 {
        note("standard input holds no finished trial");
    } else if import.offered > added {
        note(format!("skipped {} result(s) that the study has already", import.offered - added));
    }
    echo.map(|()| Exit::Done)
}
