//! The standard normal distribution, by `libm` alone, so that every CPU gives the same bits. A *score* is one of its values.

use muster_boost::Stream;

pub fn level_of(score: f64) -> f64 {
    libm::erfc(-score / std::f64::consts::SQRT_2) / 2.0
}

/// The inverse of [`level_of`], by bisection.
pub fn score_of(level: f64) -> f64 {
    let (mut low, mut high) = (-40.0, 0.0f64);
    for _ in 0..64 {
        let middle = high.midpoint(low);
        *if level_of(middle) < level.min(1.0 - level) { &mut low } else { &mut high } = middle;
    }
    if level == 0.5 { 0.0 } else { high.copysign(level - 0.5) }
}

/// The draw at one position of a stream, by Box and Muller's method.
pub fn draw(stream: Stream, position: u64) -> f64 {
    let radius = (-2.0 * libm::log(stream.uniform(2 * position))).sqrt();
    radius * libm::cos(std::f64::consts::TAU * stream.uniform(2 * position + 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn scores_are_those_of_the_tables() {
        for (level, score) in [(0.5, 0.0), (0.975, 1.959_963_984_540_054), (1e-9, -5.997_807_015_007_686)] {
            assert!((super::score_of(level) - score).abs() < 1e-12);
        }
    }
}
