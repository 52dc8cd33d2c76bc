//! Gauss–Legendre quadrature from 0 to 1.

/// So many points, each with its weight. They integrate any polynomial of a degree below twice their count.
pub fn points(count: usize) -> Vec<(f64, f64)> {
    let order = count as f64;
    // Legendre's polynomial and its slope.
    let legendre = |x: f64| {
        let next =
            |(before, own): (f64, f64), k: f64| (own, ((2.0 * k + 1.0) * x * own - k * before) / (k + 1.0));
        let (before, own) = (1..count).map(|k| k as f64).fold((1.0, x), next);
        (own, order * (x * own - before) / (x * x - 1.0))
    };
    let point = |at: usize| {
        let mut root = libm::cos(std::f64::consts::PI * (at as f64 + 0.75) / (order + 0.5));
        for _ in 0..8 {
            let (value, slope) = legendre(root);
            root -= value / slope;
        }
        let (_, slope) = legendre(root);
        ((1.0 + root) / 2.0, ((1.0 - root * root) * slope * slope).recip())
    };
    (0..count).map(point).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn powers_are_integrated_exactly() {
        for count in [1, 2, 5, 40, 300] {
            for power in [0, 1, count, 2 * count - 1] {
                let sum: f64 =
                    super::points(count).iter().map(|(t, weight)| weight * t.powi(power as i32)).sum();
                assert!((sum * (power + 1) as f64 - 1.0).abs() < 1e-11, "{count} {power}");
            }
        }
    }
}
