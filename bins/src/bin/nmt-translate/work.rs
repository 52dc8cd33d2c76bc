//! From a stretch of lines to their answers.

use muster_cli::exit::Failure;
use muster_nmt::Error;
use muster_nmt::corpus::{Admitted, LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE, LengthLimit, Marked};
use muster_nmt::decode::{Hypothesis, Search, Translator};
use muster_nmt::model::{Placed, Transformer};
use muster_nmt::options::Options;
use muster_nmt::vocab::Vocabulary;
use serde_json::json;

/// The hypotheses of a stretch, for each thread: several batches, so that sorting by length pays.
const STRETCH_ROWS: usize = 4096;

/// What is asked for each line.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub scores: bool,
    pub limit: LengthLimit,
    search: Search,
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
        if !scores && options.text("tsv-fields")? == "2" {
            return Err(options
                .fault("tsv-fields", "a line to translate has one field; leave it out, or give --score"));
        }
        let longest = options.optional_number("max-length", 2..=LONGEST_SENTENCE)?;
        let limit = LengthLimit {
            longest: longest.unwrap_or(if scores { LONGEST_SENTENCE } else { LONGEST_USUAL_SENTENCE }),
            crops: match options.text("max-length-crop")? {
                "" => longest.is_some(),
                _ => options.switch("max-length-crop")?,
            },
            option: "max-length",
        };
        Ok(Self { scores, search, limit, prints_pieces: options.switch("no-spm-decode")? })
    }

    /// The lines that are answered at once.
    pub fn stretch(&self) -> usize {
        rayon::current_num_threads() * STRETCH_ROWS / if self.scores { 4 } else { self.search.beam.max(2) }
    }
}

pub struct Work<'a> {
    task: Task,
    translator: Translator<'a>,
    target: &'a Vocabulary,
    longest_target: usize,
    /// The translations that the search ended, and not the model.
    cut: Marked,
}

impl<'a> Work<'a> {
    /// For a model that was trained on targets of up to `longest_target` tokens.
    pub fn new(
        task: Task,
        model: &'a Transformer,
        weights: Placed<'a>,
        target: &'a Vocabulary,
        longest_target: usize,
    ) -> Self {
        let translator =
            Translator::new(model, weights, target, task.search, task.limit.longest, longest_target);
        Self { task, translator, target, longest_target, cut: Marked::default() }
    }

    /// The answers to `lines`, which follow so many `earlier` ones.
    pub fn answer(&mut self, lines: &[Admitted], earlier: u64) -> Result<String, Failure> {
        let overflow = |number: u64| {
            Failure::failed(format!(
                "the model's numbers overflow on line {}; use an earlier copy of it",
                number + 1
            ))
        };
        let mut answers = String::new();
        if self.task.scores {
            let scores = self.translator.score(&Vec::from_iter(lines.iter().map(|line| line.sides.clone())));
            for ((number, line), score) in (earlier..).zip(lines).zip(scores) {
                if !score.is_finite() {
                    return Err(overflow(number));
                }
                answers += &self.print_score(line, score);
            }
            return Ok(answers);
        }
        let sources = Vec::from_iter(lines.iter().map(|line| &line.sides[0][..]));
        for (number, beam) in (earlier..).zip(self.translator.translate(&sources, |_| self.longest_target)) {
            if beam.first().ok_or_else(|| overflow(number))?.is_cut {
                self.cut.add(number + 1);
            }
            answers += &self.print(number, &beam);
        }
        Ok(answers)
    }

    /// What the user should know of translations that did not end.
    pub fn remark(&self) -> Option<String> {
        let reason = match self.task.search.has_given_limit() {
            true => "at --max-length-factor",
            false => "because the model never ends them",
        };
        let count = self.cut.count;
        self.cut
            .first_line
            .map(|line| format!("{count} translation(s) are cut {reason}, the first of line {line}"))
    }

    fn print_score(&self, line: &Admitted, log_probability: f64) -> String {
        let labels = line.sides[1].len();
        let mut answer = json!({"logprob": log_probability, "labels": labels});
        if self.task.search.weighs_length() {
            answer["score"] = json!(self.task.search.score(log_probability as f32, labels));
        }
        if line.is_cut {
            answer["cut"] = json!(true);
        }
        format!("{answer}\n")
    }

    fn print(&self, number: u64, beam: &[Hypothesis]) -> String {
        let target = self.target;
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
}
