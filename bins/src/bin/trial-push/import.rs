//! `trial-push --import`: finished trials from elsewhere, as JSON lines or as a CSV export.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use muster::search::flags::Place;
use muster::search::stage::{Event, Stage, bad_line};
use muster::search::{abridged, exit_for};
use muster_cli::exit::{Exit, Failure};
use muster_cli::output::{emit, note};
use muster_formats::jsonl::MAX_LINE_BYTES;
use muster_study::{Study, Trial, TrialLine, exchange};
use tempfile::NamedTempFile;

/// Lines are checked together and recorded when the input ends or pauses this long, so a bad file adds nothing.
const PAUSE: Duration = Duration::from_millis(500);

struct Importer {
    study: Study,
    checked: Vec<Trial>,
    occurrences: HashMap<u64, u64>,
    known: usize,
    /// A reader that leaves must not leave an import half done.
    echo: Result<(), Failure>,
}

impl Importer {
    fn check(&mut self, line: &TrialLine) -> Result<(), String> {
        self.checked.extend(self.study.check_import(line)?);
        Ok(())
    }

    fn record(&mut self) -> Result<(), Failure> {
        let offered = self.checked.len();
        let added = self.study.import(std::mem::take(&mut self.checked), &mut self.occurrences)?;
        self.known += offered - added.len();
        if self.echo.is_ok() {
            self.echo = added.iter().try_for_each(emit);
        }
        Ok(())
    }
}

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

pub fn run(place: &Place) -> Result<Exit, Failure> {
    let config = place.load_config()?;
    let study = place.open(&config)?;
    let mut importer =
        Importer { study, checked: Vec::new(), occurrences: HashMap::new(), known: 0, echo: Ok(()) };
    let mut input = io::BufReader::new(io::stdin());
    let start = input.fill_buf().map_err(unreadable)?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    if start.first().is_none_or(|first| b"{[".contains(first)) {
        if let Some(exit) = read_lines(&mut importer, input)? {
            return Ok(exit);
        }
    } else {
        let refusal = |fault: String| Failure::bad_input(abridged(fault));
        let rows = exchange::read_csv(spooled(input)?.path(), "standard input", importer.study.definition());
        for (row, line) in rows.map_err(refusal)? {
            importer.check(&line).map_err(|fault| refusal(format!("standard input, row {row}: {fault}")))?;
        }
    }
    importer.record()?;
    if importer.occurrences.is_empty() {
        note("standard input holds no finished trial");
    } else if importer.known > 0 {
        note(format!("skipped {} result(s) that the study has already", importer.known));
    }
    importer.echo.map(|()| Exit::Done)
}

/// Reads to the end of the input, or gives the exit code for a signal.
fn read_lines(importer: &mut Importer, input: impl Read + Send + 'static) -> Result<Option<Exit>, Failure> {
    let mut stage = Stage::<()>::start()?.reading(input);
    while !stage.is_drained() {
        if let Some(exit) = stage.halt.reason().map(exit_for).filter(|&exit| exit != Exit::Done) {
            return Ok(Some(exit));
        }
        stage.request_line();
        match stage.wait(if importer.checked.is_empty() { Duration::MAX } else { PAUSE }) {
            Some(Event::Line(input)) => {
                importer.check(&input.line).map_err(|fault| bad_line(input.position, fault))?
            }
            Some(Event::End(ended)) => ended?,
            Some(Event::Wake | Event::Own(())) => {}
            None => importer.record()?,
        }
    }
    Ok(None)
}
