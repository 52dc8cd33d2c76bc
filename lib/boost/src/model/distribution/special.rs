//! Special functions, in forms that keep their digits where the textbook's cancel.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use libm::{exp, lgamma, log, log1p};

/// The Euler–Mascheroni constant.
pub const EULER: f64 = 0.577_215_664_901_532_9;
/// Riemann's ζ from 2 to 9.
pub const ZETA: [f64; 8] = [
    1.644_934_066_848_226_4,
    1.202_056_903_159_594_2,
    1.082_323_233_711_138_1,
    1.036_927_755_143_37,
    1.017_343_061_984_449,
    1.008_349_277_381_923,
    1.004_077_356_197_944_4,
    1.002_008_392_826_082_1,
];
/// Below this, the terms of [`ZETA`] give ln Γ(1 + x) to rounding.
const SMALL_ARGUMENT: f64 = 0.02;
/// Several times what any continued fraction here needs.
const MOST_TERMS: u32 = 3000;

pub fn normal_density(z: f64) -> f64 {
    exp(-0.5 * z * z) / TAU.sqrt()
}

pub fn normal_below(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// ln(value / base) for positive numbers, however close or far apart.
pub fn log_ratio(value: f64, base: f64) -> f64 {
    match value / base {
        0.5..2.0 => log1p((value - base) / base),
        ratio if ratio.is_normal() => log(ratio),
        _ => log(value) - log(base),
    }
}

/// eˣ − 1 − x.
pub fn exp_remainder(x: f64) -> f64 {
    if x.abs() > 0.05 {
        return libm::expm1(x) - x;
    }
    (3..=10).rev().fold(1.0, |rest, n| 1.0 + x / f64::from(n) * rest) * x * x / 2.0
}

/// ln Γ(1 + x) + γ·x, which starts with x².
pub fn log_factorial_remainder(x: f64) -> f64 {
    if x > SMALL_ARGUMENT {
        return lgamma(1.0 + x) + EULER * x;
    }
    ZETA.iter().enumerate().rfold(0.0, |rest, (index, zeta)| zeta / (index + 2) as f64 - x * rest) * x * x
}

/// What ln Γ(x) exceeds Stirling's formula by.
pub fn stirling_error(x: f64) -> f64 {
    if x < 15.0 {
        return lgamma(x) - (x - 0.5) * log(x) + x - 0.5 * log(TAU);
    }
    let terms = [1.0 / 1188.0, 1.0 / 1680.0, 1.0 / 1260.0, 1.0 / 360.0, 1.0 / 12.0];
    let inverse = x.recip();
    terms.iter().fold(0.0, |rest, term| term - rest * inverse * inverse) * inverse
}

/// first + a₁/(b₁ + a₂/(b₂ + …)) by Lentz's method, where `term(m)` is (aₘ, bₘ).
pub fn continued_fraction(first: f64, term: impl Fn(f64) -> (f64, f64)) -> f64 {
    let (mut value, mut forward, mut backward) = (first, first, 0.0);
    for m in 1..MOST_TERMS {
        let (a, b) = term(m.into());
        (forward, backward) = (b + a / forward, (b + a * backward).recip());
        value *= forward * backward;
        if (forward * backward - 1.0).abs() < 1e-15 {
            break;
        }
    }
    value
}

/// xᵃ·e⁻ˣ / Γ(a, x) by Legendre's fraction, where x − a is `gap`, at least 1.
pub fn upper_gamma_fraction(a: f64, gap: f64) -> f64 {
    continued_fraction(gap + 1.0, |m| (m * (a - m), gap + 1.0 + 2.0 * m))
}

/// E₁(x), given ln x.
pub fn exponential_integral(log_x: f64) -> f64 {
    let x = exp(log_x);
    if x > 700.0 {
        return 0.0;
    }
    if x > 4.0 {
        return exp(-x) / upper_gamma_fraction(0.0, x);
    }
    let (mut sum, mut term, mut n) = (x, x, 1.0);
    while term.abs() > 1e-17 {
        n += 1.0;
        term *= -x / n;
        sum += term / n;
    }
    sum - log_x - EULER
}

/// The largest float stands for whatever lies beyond it.
pub fn finite(value: f64) -> f64 {
    value.clamp(f64::MIN, f64::MAX)
}
