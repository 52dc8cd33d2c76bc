//! The scale on which costs are modelled.

/// A monotone map that is linear near the best value and logarithmic far above it, which tames diverged trials.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    origin: f64,
    /// Where it bends.
    knee: f64,
}

impl Warp {
    /// From none at all to nearly a logarithm.
    pub fn family(values: &[f64]) -> Vec<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (origin, widest) = (sorted[0], sorted[sorted.len() - 1] - sorted[0]);
        let spreads = [sorted[sorted.len() / 2] - origin, widest, 1.0];
        let typical = spreads.into_iter().find(|&spread| spread > 0.0).unwrap_or(1.0);
        let knees = [1e3 * widest.max(typical), 4.0 * typical, typical, 0.25 * typical];
        knees.map(|knee| Self { origin, knee }).into()
    }

    pub fn apply(self, value: f64) -> f64 {
        ((value - self.origin) / self.knee).asinh()
    }

    pub fn undo(self, warped: f64) -> f64 {
        self.origin + self.knee * warped.sinh()
    }

    pub fn log_slope(self, value: f64) -> f64 {
        -self.knee.hypot(value - self.origin).ln()
    }
}
