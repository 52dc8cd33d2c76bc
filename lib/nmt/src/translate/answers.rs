//! From a stretch of lines to their answers.

use serde_json::json;

use crate::corpus::Admitted;
use crate::decode::{Decoder, Hypothesis};
use crate::vocab::Vocabulary;
use crate::{Error, LengthLimit, Marked, Search};

/// How each line is answered.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// If it lists all hypotheses, an answer is Marian's `line ||| text ||| F0= log-probability ||| score` for each.
    pub search: Search,
    /// What is done about long lines.
    pub limit: LengthLimit,
    /// Whether a translation is given as pieces, or else as text.
    pub prints_pieces: bool,
}

pub struct Answers<'a> {
    pub task: Task,
    pub decoder: Decoder<'a>,
    pub target: &'a Vocabulary,
    /// The most tokens of a target that the model was trained on.
    pub longest_target: usize,
    /// The translations that the search ended, and not the model.
    pub cut: Marked,
}

impl Answers<'_> {
    /// The JSON of each of `lines`, which follow so many `earlier` ones.
    pub fn score(&mut self, lines: &[Admitted], earlier: u64) -> Result<Vec<String>, Error> {
        let scores = self.decoder.score(&Vec::from_iter(lines.iter().map(|line| line.sides.clone())))?;
        let mut answers = Vec::new();
        for ((number, line), score) in (earlier + 1..).zip(lines).zip(scores) {
            if !score.is_finite() {
                return Err(Error::Overflow(number));
            }
            let labels = line.sides[1].len();
            let mut answer = json!({"logprob": score, "labels": labels});
            if self.task.search.weighs_length() {
                answer["score"] = json!(self.task.search.score(score as f32, labels));
            }
            if line.is_cut {
                answer["cut"] = json!(true);
            }
            answers.push(answer.to_string());
        }
        Ok(answers)
    }

    /// The translations of `lines`, which follow so many `earlier` ones.
    pub fn translate(&mut self, lines: &[Admitted], earlier: u64) -> Result<Vec<String>, Error> {
        let sources = Vec::from_iter(lines.iter().map(|line| &line.sides[0][..]));
        let print = if self.task.prints_pieces { Vocabulary::pieces } else { Vocabulary::decode };
        let text = |hypothesis: &Hypothesis| print(self.target, &hypothesis.words);
        let mut answers = Vec::new();
        for (number, beam) in (earlier..).zip(self.decoder.translate(&sources, |_| self.longest_target)?) {
            let best = beam.first().ok_or(Error::Overflow(number + 1))?;
            if best.is_cut {
                self.cut.add(number + 1);
            }
            let listed = beam.iter().map(|one| {
                format!("{number} ||| {} ||| F0= {} ||| {}", text(one), one.log_probability, one.score)
            });
            answers.push(if self.task.search.lists_all {
                Vec::from_iter(listed).join("\n")
            } else {
                text(best)
            });
        }
        Ok(answers)
    }
}
