//! Chances and expected gains under a normal belief.

use std::f64::consts::{SQRT_2, TAU};

/// Below this many standard deviations the tail is taken from its asymptote.
const FAR_TAIL: f64 = -6.0;

/// A normal belief about a warped value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Belief {
    pub mean: f64,
    pub sd: f64,
}

fn log_density(z: f64) -> f64 {
    -0.5 * (z * z + TAU.ln())
}

fn cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / SQRT_2)
}

impl Belief {
    pub fn chance_below(self, limit: f64) -> f64 {
        cdf((limit - self.mean) / self.sd)
    }

    pub fn log_chance_below(self, limit: f64) -> f64 {
        let z = (limit - self.mean) / self.sd;
        if z > FAR_TAIL { cdf(z).ln() } else { log_density(z) - (-z - 1.0 / z).ln() }
    }

    /// The expected improvement: by how much the value is below `limit`, counting 0 where it is above.
    pub fn gain_below(self, limit: f64) -> f64 {
        match (limit - self.mean) / self.sd {
            ..-12.0 => 0.0,
            12.0.. => limit - self.mean,
            z => self.sd * (log_density(z).exp() + z * cdf(z)),
        }
    }

    /// In logs, candidates are still ranked where the gain itself rounds to zero (Ament et al., 2023).
    pub fn log_gain_below(self, limit: f64) -> f64 {
        let z = (limit - self.mean) / self.sd;
        if z > FAR_TAIL {
            self.gain_below(limit).ln()
        } else {
            log_density(z) + (self.sd / (z * z + 3.0)).ln()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tails_match_scipys() {
        // norm.logcdf(z), and log(norm.pdf(z) + z * norm.cdf(z)).
        for (z, cdf, gain) in
            [(1.0, -0.172754, 0.080026), (-5.0, -15.064998, -16.744301), (-10.0, -53.231285, -55.553122)]
        {
            let belief = Belief { mean: -z, sd: 1.0 };
            assert!((belief.log_chance_below(0.0) - cdf).abs() < 1e-3, "{z}");
            assert!((belief.log_gain_below(0.0) - gain).abs() < 1e-3, "{z}");
        }
    }
}
