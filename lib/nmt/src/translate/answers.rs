//! From a stretch of lines to their answers, on one rank or on many.

use muster_collective::Collective;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::corpus::Admitted;
use crate::decode::{Decoder, Hypothesis};
use crate::vocab::Vocabulary;
use crate::{Error, LengthLimit, Search};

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

/// A line with its number, counted from 1.
type Line = (u64, Admitted);

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub text: String,
    /// Whether the search ended its translation, and not the model.
    pub is_cut: bool,
}

pub struct Answers<'a> {
    pub task: Task,
    /// Whether an answer is the JSON of a pair's score, or else a translation.
    pub scores: bool,
    pub decoder: Decoder<'a>,
    pub target: &'a Vocabulary,
    /// The most tokens of a target that the model was trained on.
    pub longest_target: usize,
    /// Rank 0 has the lines, and the others [help](Answers::help).
    pub collective: &'a dyn Collective,
}

impl Answers<'_> {
    /// The answers to `lines`, which follow so many `earlier` ones.
    pub fn answer(&mut self, lines: Vec<Admitted>, earlier: u64) -> Result<Vec<Answer>, Error> {
        // Dealt by length, every rank gets the same work.
        let mut lines = Vec::from_iter((earlier + 1..).zip(lines));
        lines.sort_by_key(|(_, line)| line.sides[0].len());
        let mut shares = Vec::from_iter((0..self.collective.size()).map(|_| Vec::new()));
        (0..shares.len()).cycle().zip(lines).for_each(|(rank, line)| shares[rank].push(line));
        let mut answers = self.take_part(shares.into_iter().map(Some).collect())?.unwrap_or_default();
        answers.sort_by_key(|&(number, _)| number);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    /// Answers what rank 0 deals out, until that calls this too.
    pub fn help(&mut self) -> Result<(), Error> {
        while self.take_part((0..self.collective.size()).map(|_| None).collect())?.is_some() {}
        Ok(())
    }

    /// One round, unless rank 0 has no `shares`. That rank gets all answers.
    fn take_part(&mut self, shares: Vec<Option<Vec<Line>>>) -> Result<Option<Vec<(u64, Answer)>>, Error> {
        let Some(own) = self.collective.deal(shares).swap_remove(0) else { return Ok(None) };
        let answers = if self.scores { self.score(&own) } else { self.translate(&own) }?;
        let mut replies = Vec::from_iter((0..self.collective.size()).map(|_| Vec::new()));
        replies[0].extend(own.iter().map(|&(number, _)| number).zip(answers));
        Ok(Some(self.collective.deal(replies).into_iter().flatten().collect()))
    }

    fn score(&mut self, lines: &[Line]) -> Result<Vec<Answer>, Error> {
        let scores = self.decoder.score(&Vec::from_iter(lines.iter().map(|(_, line)| line.sides.clone())))?;
        let mut answers = Vec::new();
        for ((number, line), score) in lines.iter().zip(scores) {
            if !score.is_finite() {
                return Err(Error::Overflow(*number));
            }
            let labels = line.sides[1].len();
            let mut answer = json!({"logprob": score, "labels": labels});
            if self.task.search.weighs_length() {
                answer["score"] = json!(self.task.search.score(score as f32, labels));
            }
            if line.is_cut {
                answer["cut"] = json!(true);
            }
            answers.push(Answer { text: answer.to_string(), is_cut: false });
        }
        Ok(answers)
    }

    fn translate(&mut self, lines: &[Line]) -> Result<Vec<Answer>, Error> {
        let sources = Vec::from_iter(lines.iter().map(|(_, line)| &line.sides[0][..]));
        let print = if self.task.prints_pieces { Vocabulary::pieces } else { Vocabulary::decode };
        let text = |hypothesis: &Hypothesis| print(self.target, &hypothesis.words);
        let mut answers = Vec::new();
        for (&(number, _), beam) in
            lines.iter().zip(self.decoder.translate(&sources, |_| self.longest_target)?)
        {
            let best = beam.first().ok_or(Error::Overflow(number))?;
            let list =
                |one| format!("{} ||| {} |||{} ||| {}", number - 1, text(one), features(one), one.score);
            let text = match self.task.search.lists_all {
                true => Vec::from_iter(beam.iter().map(list)).join("\n"),
                false => text(best),
            };
            answers.push(Answer { text, is_cut: best.is_cut });
        }
        Ok(answers)
    }
}

/// ` F0= …` for each model.
fn features(Hypothesis { log_probability, by_model, .. }: &Hypothesis) -> String {
    let values = if by_model.is_empty() { std::slice::from_ref(log_probability) } else { by_model };
    values.iter().enumerate().map(|(model, value)| format!(" F{model}= {value}")).collect()
}
