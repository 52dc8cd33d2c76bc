//! `--serve`: one line for each line, whatever came.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use muster::boosting::{failure, report};
use muster_boost::{Model, Responder};
use muster_cli::destination::Destination;
use muster_cli::exit::{Exit, Failure, abridged};
use muster_cli::output::note;
use muster_table::{MAX_RECORD_BYTES, json_field};

use crate::Alarms;
use crate::flags::Flags;
use crate::lines::Lines;

/// How often the model's file is looked at, while requests come.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The requests that are waiting are answered together, up to so many bytes of them.
const BATCH_BYTES: usize = 1 << 16;

pub fn run(flags: &Flags) -> Result<Exit, Failure> {
    let mut file = ModelFile { flags, version: version_of(&flags.model), last_look: Instant::now() };
    let mut model = flags.model()?;
    let (mut input, mut requests) = (BufReader::with_capacity(BATCH_BYTES, io::stdin().lock()), Vec::new());
    loop {
        let mut server = Server::new(flags, &model)?;
        let replacement = loop {
            if requests.is_empty() && !receive(&mut input, &mut requests).map_err(unreadable)? {
                break None;
            }
            if let Some(replacement) = file.replacement() {
                break Some(replacement);
            }
            server.answer(&requests)?;
            requests.clear();
            requests.shrink_to(2 * BATCH_BYTES);
        };
        let mut omissions = server.responder.omissions().clone();
        omissions.file = server.alarms.table.clone();
        drop(server);
        report(&omissions, &model.schema);
        let Some(replacement) = replacement else { return Ok(Exit::Done) };
        model = replacement;
    }
}

fn unreadable(error: io::Error) -> Failure {
    Failure::failed(format!("cannot read standard input: {error}"))
}

/// Waits for a line, and takes all whole ones that came with it. Of one that is too long it keeps enough to show that.
/// `false` at the end of the input.
fn receive(input: &mut BufReader<impl Read>, lines: &mut Vec<u8>) -> io::Result<bool> {
    if input.take(MAX_RECORD_BYTES as u64 + 2).read_until(b'\n', lines)? == 0 {
        return Ok(false);
    }
    if !lines.ends_with(b"\n") {
        if lines.len() > MAX_RECORD_BYTES {
            input.skip_until(b'\n')?;
        }
        lines.push(b'\n');
    }
    let whole = input.buffer().iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    lines.extend_from_slice(&input.buffer()[..whole]);
    input.consume(whole);
    Ok(true)
}

/// Answers with one model.
struct Server<'a> {
    flags: &'a Flags,
    responder: Responder<'a>,
    lines: Lines<'a>,
    alarms: Alarms<'a>,
}

impl<'a> Server<'a> {
    fn new(flags: &'a Flags, model: &'a Model) -> Result<Self, Failure> {
        let (lines, responder) =
            (Lines::new(flags, model)?, model.responder(flags.query()).map_err(failure)?);
        Ok(Self { flags, responder, lines, alarms: Alarms::new(flags, Path::new("-")) })
    }

    /// Answers whole lines. If some are bad, it halves them until each of those stands alone.
    fn answer(&mut self, text: &[u8]) -> Result<(), Failure> {
        let requests = || text.split_inclusive(|&byte| byte == b'\n');
        let fault = match self.responder.answer(text) {
            Err(_) if let count @ 2.. = requests().count() => {
                let (first, second) = text.split_at(requests().take(count / 2).map(<[u8]>::len).sum());
                return self.answer(first).and_then(|()| self.answer(second));
            }
            answer => answer,
        };
        let of_field = |name: &String| Vec::from_iter(requests().map(|request| json_field(request, name)));
        let kept = Vec::from_iter(self.flags.keep.iter().map(of_field));
        let kept = Vec::from_iter(kept.iter().map(|cells| Vec::from_iter(cells.iter().map(String::as_str))));
        // Standard output passes on whole lines at once.
        let put = |text: &[u8]| Destination::Standard.put(text);
        match fault {
            Ok(forecasts) => {
                self.alarms.raise(self.responder.breakages());
                self.lines.write(&forecasts, &kept, put)
            }
            Err(problem) => put(&self.lines.refusal(&kept, &abridged(problem))),
        }
    }
}

/// What changes when a file is replaced or written.
type Version = Option<([u64; 3], [i64; 2])>;

fn version_of(path: &Path) -> Version {
    let file = path.metadata().ok()?;
    Some(([file.dev(), file.ino(), file.size()], [file.ctime(), file.ctime_nsec()]))
}

struct ModelFile<'a> {
    flags: &'a Flags,
    /// As it was just before it was last read.
    version: Version,
    last_look: Instant,
}

impl ModelFile<'_> {
    /// The model that has taken the place of the last one, if it can be served.
    fn replacement(&mut self) -> Option<Model> {
        if self.last_look.elapsed() < LOOK_EVERY {
            return None;
        }
        self.last_look = Instant::now();
        let version = version_of(&self.flags.model);
        if std::mem::replace(&mut self.version, version) == version {
            return None;
        }
        let model =
            self.flags.model().and_then(|model| Server::new(self.flags, &model).map(drop).map(|()| model));
        model
            .inspect_err(|failure| note(format!("{}; until then, the last model answers", failure.message)))
            .ok()
    }
}
