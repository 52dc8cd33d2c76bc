//! The results that would be an improvement, as boxes. With independent beliefs about each objective, the chance of
//! one and the hypervolume that it adds are then sums of products.

use super::normal::Belief;

/// No further point of a front is taken once there are this many boxes.
const MAX_BOXES: usize = 400;

/// For each objective, the places of a box's two ends among the levels.
type Sides = Vec<(usize, usize)>;

pub(crate) struct Front {
    /// For each objective, in warped units: minus infinity, the reference, and the cost of each point.
    levels: Vec<Vec<f64>>,
    /// With each, its volume in the user's units over that in warped ones, up to a common factor.
    boxes: Vec<(Sides, f64)>,
}

impl Front {
    /// What lies below `reference` and is not dominated by `points`, of which the first matter most.
    pub fn new(points: &[Vec<f64>], reference: &[f64]) -> Self {
        let mut levels = Vec::from_iter(reference.iter().map(|&end| vec![f64::NEG_INFINITY, end]));
        let mut boxes: Vec<Sides> = vec![vec![(0, 1); reference.len()]];
        for point in points {
            if boxes.len() >= MAX_BOXES {
                break;
            }
            let place = levels[0].len();
            levels.iter_mut().zip(point).for_each(|(own, &cost)| own.push(cost));
            for mut sides in std::mem::take(&mut boxes) {
                if sides.iter().zip(&levels).any(|(&(_, high), own)| own[high] <= own[place]) {
                    boxes.push(sides);
                    continue;
                }
                // Peels off what is better on one objective after another. What is left is dominated.
                for (objective, own) in levels.iter().enumerate() {
                    if own[sides[objective].0] < own[place] {
                        boxes.push(sides.clone());
                        boxes.last_mut().into_iter().for_each(|peeled| peeled[objective].1 = place);
                        sides[objective].0 = place;
                    }
                }
            }
        }
        // A warp is a multiple of `asinh`, so the slope of its inverse is one of `cosh`. A gain is most likely just
        // below a box's upper end.
        let stretch = |(&(low, high), own): (&(usize, usize), &Vec<f64>)| {
            f64::midpoint(own[low].max(own[high] - 1.0), own[high]).cosh()
        };
        let weighed = |sides: Sides| {
            let weight = sides.iter().zip(&levels).map(stretch).product();
            (sides, weight)
        };
        Self { boxes: boxes.into_iter().map(weighed).collect(), levels }
    }

    /// Each box's product of the differences of `below` between its ends, with its weight.
    fn measures(
        &self,
        beliefs: &[Belief],
        below: fn(Belief, f64) -> f64,
    ) -> impl Iterator<Item = (f64, f64)> {
        let at_levels =
            |(own, &belief): (&Vec<f64>, &Belief)| Vec::from_iter(own.iter().map(|&at| below(belief, at)));
        let values = Vec::from_iter(self.levels.iter().zip(beliefs).map(at_levels));
        self.boxes.iter().map(move |(sides, weight)| {
            (
                sides
                    .iter()
                    .zip(&values)
                    .map(|(&(low, high), own)| (own[high] - own[low]).max(0.0))
                    .product(),
                *weight,
            )
        })
    }

    /// The chance that a result improves on the front.
    pub fn chance(&self, beliefs: &[Belief]) -> f64 {
        self.measures(beliefs, Belief::chance_below).map(|(chance, _)| chance).sum()
    }

    /// The log of the hypervolume that a result is expected to add. For one objective it is in warped units.
    pub fn log_gain(&self, beliefs: &[Belief]) -> f64 {
        match (beliefs, &self.boxes[..]) {
            ([belief], [(sides, _)]) => belief.log_gain_below(self.levels[0][sides[0].1]),
            _ => self
                .measures(beliefs, Belief::gain_below)
                .map(|(gain, weight)| gain * weight)
                .sum::<f64>()
                .ln(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;
    use crate::space::Random;

    #[test]
    fn the_chance_and_the_gain_are_those_of_counting_draws() {
        let random = &mut Random::seed_from_u64(1);
        for objectives in 1..=4 {
            let uniform =
                |random: &mut Random| Vec::from_iter((0..objectives).map(|_| random.random::<f64>()));
            let points =
                Vec::from_iter((0..6).map(|_| uniform(random).iter().map(|at| 0.3 + 0.7 * at).collect()));
            let front = Front::new(&points, &vec![1.0; objectives]);
            let front =
                Front { boxes: front.boxes.into_iter().map(|(sides, _)| (sides, 1.0)).collect(), ..front };
            let beliefs = vec![Belief { mean: 0.45, sd: 0.1 }; objectives];
            let covers =
                |one: &Vec<f64>, other: &[f64]| one.iter().zip(other).all(|(one, other)| one <= other);
            let is_open = |place: &[f64]| !points.iter().any(|point| covers(point, place));
            let (mut improved, mut gained) = (0.0, 0.0);
            for _ in 0..100_000 {
                let result = Vec::from_iter(
                    (0..objectives).map(|_| 0.45 + 0.1 * random.sample::<f64, _>(StandardNormal)),
                );
                let place = uniform(random);
                improved += f64::from(is_open(&result)) / 1e5;
                gained += f64::from(covers(&result, &place) && is_open(&place)) / 1e5;
            }
            assert!((front.chance(&beliefs) - improved).abs() < 0.005, "{objectives} objectives");
            assert!((front.log_gain(&beliefs).exp() - gained).abs() < 0.002, "{objectives} objectives");
        }
    }
}
