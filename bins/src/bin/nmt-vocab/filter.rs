//! Text to pieces and back, a line for a line.

use std::io::{self, Write};
use std::path::Path;

use muster::exit::Failure;
use muster_nmt::text::{LONGEST_LINE, Lines};
use muster_nmt::vocab::Vocabulary;

pub struct Filter {
    pub vocabulary: Vocabulary,
    pub decodes: bool,
    pub uses_ids: bool,
}

impl Filter {
    /// Prints each line as soon as it is read, so that it can be typed at.
    pub fn run(&self, input: &Path) -> Result<(), Failure> {
        let name = if input == Path::new("-") { "standard input".into() } else { input.to_string_lossy() };
        let unreadable = |error| Failure::bad_input(format!("{name}: cannot read it: {error}"));
        let mut lines = Lines::open(input).map_err(unreadable)?;
        let mut output = io::stdout().lock();
        while let Some(line) = lines.next_line().map_err(unreadable)? {
            let converted = match line.len() {
                ..=LONGEST_LINE if self.decodes => self.decode(&String::from_utf8_lossy(line)),
                ..=LONGEST_LINE => Ok(self.encode(&String::from_utf8_lossy(line))),
                _ => Err("it is longer than 1 MiB; put each sentence on a line of its own".to_owned()),
            };
            let at_line = |fault| Failure::bad_input(format!("{name}, line {}: {fault}", lines.count()));
            let converted = converted.map_err(at_line)? + "\n";
            output.write_all(converted.as_bytes()).map_err(Failure::from_output)?;
        }
        Ok(())
    }

    fn encode(&self, text: &str) -> String {
        let mut ids = Vec::new();
        self.vocabulary.encode(text, &mut ids);
        if self.uses_ids {
            ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
        } else {
            self.vocabulary.pieces(&ids)
        }
    }

    fn decode(&self, line: &str) -> Result<String, String> {
        let ids = line.split(' ').filter(|token| !token.is_empty()).map(|token| self.id(token));
        Ok(self.vocabulary.decode(&ids.collect::<Result<Vec<_>, _>>()?))
    }

    fn id(&self, token: &str) -> Result<u32, String> {
        let size = self.vocabulary.size();
        if self.uses_ids {
            let id = token.parse().ok().filter(|&id| (id as usize) < size);
            id.ok_or_else(|| {
                format!("{token:?} is not an id below {size}; check --vocab, and drop --ids for pieces")
            })
        } else {
            let id = self.vocabulary.id(token);
            id.ok_or_else(|| {
                format!("{token:?} is not in the vocabulary; check --vocab, and add --ids for ids")
            })
        }
    }
}
