//! From a stretch of lines to their answers.

use muster::output::note;
use muster_nmt::corpus::LONGEST_SENTENCE;
use muster_nmt::decode::{Hypothesis, Search, Translator};
use muster_nmt::model::{Placed, Transformer};
use muster_nmt::options::Options;
use muster_nmt::{Error, Vocabularies};
use rayon::prelude::*;

use crate::input::Stretch;

/// The hypotheses of a stretch, for each thread: several batches, so that sorting by length pays.
const STRETCH_ROWS: usize = 4096;
/// Notes on single lines stop after this many.
const MOST_NOTES: usize = 10;

/// What is asked for each line.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub scores: bool,
    search: Search,
    longest: usize,
    prints_pieces: bool,
}

impl Task {
    pub fn from_options(options: &Options) -> Result<Self, Error> {
        let (mut search, scores) = (Search::from_options(options)?, !options.list("score").is_empty());
        search.lists_all = options.switch("n-best")?;
        if scores && (search.lists_all || !matches!(options.text("input")?, "-" | "stdin")) {
            return Err(options.fault(
                "score",
                "it names its own input and makes no translations; leave out --input and --n-best",
            ));
        }
        Ok(Self {
            scores,
            search,
            longest: options.number("max-length", 2..=LONGEST_SENTENCE)?,
            prints_pieces: options.switch("no-spm-decode")?,
        })
    }

    /// The lines that are answered at once.
    pub fn stretch(&self) -> usize {
        rayon::current_num_threads() * STRETCH_ROWS / if self.scores { 4 } else { self.search.beam.max(2) }
    }
}

pub struct Work<'a> {
    task: Task,
    translator: Translator<'a>,
    vocabularies: &'a Vocabularies,
    notes: usize,
}

impl<'a> Work<'a> {
    pub fn new(
        task: Task,
        model: &'a Transformer,
        weights: Placed<'a>,
        vocabularies: &'a Vocabularies,
    ) -> Self {
        Self {
            task,
            translator: Translator::new(model, weights, &vocabularies.sides[1], task.search, task.longest),
            vocabularies,
            notes: 0,
        }
    }

    pub fn answer(&mut self, stretch: &Stretch) -> String {
        let first = stretch.end.lines - stretch.records.len() as u64;
        let encode = |record: &[String; 2]| {
            [0, 1].map(|side| self.vocabularies.encode(side, &record[side], self.task.longest))
        };
        let encoded: Vec<_> = stretch.records.par_iter().map(encode).collect();
        for ((line, sides), record) in (first + 1..).zip(&encoded).zip(&stretch.records) {
            if sides.iter().any(|&(_, is_cut)| is_cut) {
                self.note(format!(
                    "line {line} is cut to --max-length, {} tokens; split it into sentences",
                    self.task.longest
                ));
            }
            if record.iter().any(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
                self.note(format!(
                    "line {line} has invalid UTF-8, which is read as U+FFFD; convert the text with iconv"
                ));
            }
        }
        let pairs: Vec<[Vec<u32>; 2]> = encoded.into_iter().map(|sides| sides.map(|(ids, _)| ids)).collect();
        if self.task.scores {
            let lines = self.translator.score(&pairs).into_iter().zip(&pairs);
            return lines
                .map(|(score, [_, target])| {
                    format!("{}\n", serde_json::json!({"logprob": score, "labels": target.len()}))
                })
                .collect();
        }
        let beams = self.translator.translate(&Vec::from_iter(pairs.iter().map(|[source, _]| &source[..])));
        (first..).zip(beams).map(|(number, beam)| self.print(number, &beam)).collect()
    }

    fn print(&self, number: u64, beam: &[Hypothesis]) -> String {
        let target = &self.vocabularies.sides[1];
        let text = |hypothesis: &Hypothesis| {
            if self.task.prints_pieces {
                target.pieces(&hypothesis.words)
            } else {
                target.decode(&hypothesis.words)
            }
        };
        let listed = |one: &Hypothesis| {
            format!("{number} ||| {} ||| F0= {} ||| {}\n", text(one), one.log_probability, one.score)
        };
        if self.task.search.lists_all { beam.iter().map(listed).collect() } else { text(&beam[0]) + "\n" }
    }

    fn note(&mut self, message: String) {
        self.notes += 1;
        match self.notes {
            ..MOST_NOTES => note(message),
            MOST_NOTES => note(format!("{message}. Later lines get no notes")),
            _ => {}
        }
    }
}
