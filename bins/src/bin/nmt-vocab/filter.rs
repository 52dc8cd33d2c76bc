//! Text to pieces and back, a line for a line.

use std::io::{self, Write};
use std::path::Path;

use muster_cli::exit::Failure;
use muster_formats::spelling::excerpt;
use muster_formats::text::{LONGEST_LINE, Lines};
use muster_nmt::vocab::Vocabulary;

pub struct Filter {
    pub vocabulary: Vocabulary,
    pub decodes: bool,
    pub uses_ids: bool,
}

impl Filter {
    /// Prints each line as soon as it is read, so that it can be typed at.
    pub fn run(&self, input: &Path) -> Result<(), Failure> {
        let name = muster_formats::paths::name_of(input);
        let unreadable = |error| Failure::bad_input(format!("{name}: cannot read it: {error}"));
        let mut lines = Lines::open(input).map_err(unreadable)?;
        let mut output = io::stdout().lock();
        while let Some(line) = lines.next_line().map_err(unreadable)? {
            let converted = if line.len() > LONGEST_LINE {
                Err("it is longer than 1 MiB; put each sentence on a line of its own".to_owned())
            } else if self.decodes {
                self.decode(&line)
            } else {
                Ok(self.encode(&line))
            };
            let at_line = |fault| Failure::bad_input(format!("{name}, line {}: {fault}", lines.count()));
            let converted = converted.map_err(at_line)? + "\n";
            output.write_all(converted.as_bytes()).map_err(Failure::from_output)?;
        }
        Ok(())
    }

    fn encode(&self, text: &str) -> String {
        if !self.uses_ids {
            return self.vocabulary.encode_as_pieces(text);
        }
        let mut ids = Vec::new();
        self.vocabulary.encode(text, &mut ids);
        ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
    }

    fn decode(&self, line: &str) -> Result<String, String> {
        let tokens = line.split(' ').filter(|token| !token.is_empty());
        if !self.uses_ids {
            return self.vocabulary.decode_pieces(tokens).map_err(|piece| {
                format!("{:?} is not in the vocabulary; check --vocab, and add --ids for ids", excerpt(piece))
            });
        }
        let ids = tokens.map(|token| self.id(token)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.vocabulary.decode(&ids))
    }

    fn id(&self, token: &str) -> Result<u32, String> {
        let size = self.vocabulary.size();
        token.parse().ok().filter(|&id| (id as usize) < size).ok_or_else(|| {
            let token = excerpt(token);
            format!("{token:?} is not an id below {size}; check --vocab, and drop --ids for pieces")
        })
    }
}
