//! `trial-push --import`: finished trials from elsewhere, as JSON lines or as a CSV export.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::time::Duration;

use muster::exit::{Exit, Failure};
use muster::output::{emit, note};
use muster::search::exit_for;
use muster::search::flags::Place;
use muster::search::stage::{Event, Input, Stage, bad_line};
use muster_study::{Study, Trial, exchange};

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
    fn check(&mut self, Input { position, line }: &Input) -> Result<(), Failure> {
        // An export of a study that is still running lists trials that have no result yet.
        if line.text("state") != Some("running") {
            self.checked.push(self.study.check_import(line).map_err(|fault| bad_line(*position, fault))?);
        }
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

pub fn run(place: &Place) -> Result<Exit, Failure> {
    let config = place.load_config()?;
    let study = place.open(&config)?;
    let mut importer =
        Importer { study, checked: Vec::new(), occurrences: HashMap::new(), known: 0, echo: Ok(()) };
    let unreadable = |error: io::Error| Failure::bad_input(format!("standard input: {error}"));
    let mut input = io::BufReader::new(io::stdin());
    let start = input.fill_buf().map_err(unreadable)?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    if start.first().is_none_or(|first| b"{[".contains(first)) {
        if let Some(exit) = read_lines(&mut importer, input)? {
            return Ok(exit);
        }
    } else {
        let mut copy = tempfile::NamedTempFile::new()
            .map_err(|error| Failure::failed(format!("{error}; check TMPDIR")))?;
        io::copy(&mut input, &mut copy).map_err(unreadable)?;
        let rows = exchange::read_csv(copy.path(), "standard input", importer.study.definition());
        for (row, line) in rows.map_err(Failure::bad_input)? {
            let trial = importer.study.check_import(&line);
            importer.checked.push(
                trial.map_err(|fault| Failure::bad_input(format!("standard input, row {row}: {fault}")))?,
            );
        }
    }
    importer.record()?;
    if importer.occurrences.is_empty() {
        note("standard input holds no finished trial");
    } else if importer.known > 0 {
        note(format!("skipped {} result(s) that an earlier import added", importer.known));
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
            Some(Event::Line(input)) => importer.check(&input)?,
            Some(Event::End(ended)) => ended?,
            Some(Event::Wake | Event::Own(())) => {}
            None => importer.record()?,
        }
    }
    Ok(None)
}
