//! Joint samples. A part's draws are hashes of its group, so series that are sampled apart still move together.

use muster_boost::{Purpose, Stream};

use super::{Dependence, Member};
use crate::normal;

pub struct Paths<'a> {
    pub dependence: &'a Dependence,
    pub seed: u64,
}

impl Paths<'_> {
    /// The normal score of each step of a series, in one `sample`.
    pub fn scores(&self, member: &Member, sample: usize) -> Vec<f64> {
        let (mut scores, persistence) = (vec![0.0; member.terms.len()], self.dependence.persistence);
        let renewal = (1.0 - persistence * persistence).sqrt();
        for (level, number) in self.dependence.levels.iter().zip(0..) {
            let group = level.sharing.group(member.identity, member.groups);
            let stream =
                Stream::new(self.seed, Purpose::Forecast).fork(number).fork(group).fork(sample as u64);
            let (weights, mut lasting) = ([level.passing.sqrt(), level.lasting.sqrt()], 0.0);
            let draw = |part: usize, step: u64| {
                if weights[part] > 0.0 { normal::draw(stream, 2 * step + part as u64) } else { 0.0 }
            };
            for (score, step) in scores.iter_mut().zip(0..) {
                lasting =
                    if step == 0 { draw(1, step) } else { persistence * lasting + renewal * draw(1, step) };
                *score += weights[0] * draw(0, step) + weights[1] * lasting;
            }
        }
        scores
    }
}
