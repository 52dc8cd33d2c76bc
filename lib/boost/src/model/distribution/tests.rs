use proptest::prelude::*;

use super::*;

const LEVELS: [f64; 13] = [
    5e-324,
    1e-300,
    1e-16,
    1e-9,
    0.05,
    0.4999999,
    0.5,
    0.5000001,
    0.9,
    0.999,
    1.0 - 1e-9,
    1.0 - 1e-12,
    1.0 - 1e-16,
];
const SIZES: [f64; 16] =
    [0.0, 5e-324, 1e-300, 1e-99, 1e-17, 1e-6, 0.3, 1.0, 7.0, 1e5, 1e9, 9e14, 1e17, 1e150, 1e300, f64::MAX];

#[test]
fn quantiles_densities_and_scores_are_those_of_scipy() {
    let mut misses = Vec::new();
    for line in include_str!("../../../../../testdata/distributions.csv").lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let family = Distribution::ALL.into_iter().find(|family| family.name() == cells[0]).unwrap();
        let [mean, sd, at, expected] = [1, 2, 4, 5].map(|cell| cells[cell].parse::<f64>().unwrap());
        let forecast = Forecast { mean, sd };
        let (found, tolerance) = match cells[3] {
            "quantile" if family.is_count() => (family.quantile_function(at)(forecast), 0.0),
            "quantile" if family.is_non_negative() => {
                (family.quantile_function(at)(forecast), 1e-14 * expected + 1e-9 * expected.min(sd) + 1e-300)
            }
            "quantile" => (family.quantile_function(at)(forecast), 1e-13 * (sd + expected.abs())),
            // SciPy's own densities and tails lose digits as a distribution narrows.
            "density" => {
                (family.density(forecast, at), expected * (1e-9 + 1e-14 * (mean / sd).powi(2)).min(1e-2))
            }
            _ => (
                family.crps(forecast, at),
                expected * if mean > 1e4 * sd { 1e-6 } else { 1e-8 } + 1e-11 * mean.min(sd).abs(),
            ),
        };
        if found.is_nan() || (found - expected).abs() > tolerance {
            misses.push(format!("{line}: {found:e}"));
        }
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[track_caller]
fn assert_sound(family: Distribution, forecast: Forecast, outcomes: impl IntoIterator<Item = f64>) {
    let quantiles = LEVELS.map(|level| family.quantile_function(level)(forecast));
    let is_possible = |value: &f64| {
        value.is_finite()
            && (*value >= 0.0 || !family.is_non_negative())
            && (value.fract() == 0.0 || !family.is_count())
    };
    assert!(
        quantiles.is_sorted() && quantiles.iter().all(is_possible),
        "{family:?} {forecast:?}: {quantiles:?}"
    );
    for outcome in outcomes.into_iter().chain(quantiles) {
        let results = [family.density(forecast, outcome), family.crps(forecast, outcome)];
        assert!(
            results.iter().all(|result| result.is_finite() && *result >= 0.0),
            "{family:?} {forecast:?} at {outcome:e}: {results:?}"
        );
    }
}

#[test]
fn extreme_forecasts_have_finite_results_and_ordered_quantiles() {
    let signed = || SIZES.into_iter().flat_map(|size| [size, -size]);
    for family in Distribution::ALL {
        for mean in signed() {
            SIZES.into_iter().for_each(|sd| assert_sound(family, Forecast { mean, sd }, signed()));
        }
    }
}

proptest! {
    #[test]
    fn any_forecast_is_sound(mean in -20.0..20.0, variation in -12.0..12.0, outcome in -3.0..3.0, stretch in 0..3) {
        let power = |exponent: f64| 10f64.powf(exponent * [0.2, 1.0, 9.0][stretch as usize]);
        let forecast = Forecast { mean: power(mean), sd: power(mean + variation) };
        for family in Distribution::ALL {
            assert_sound(family, forecast, [power(mean + outcome), power(mean + outcome).round()]);
        }
    }
}

#[test]
fn degenerate_forecasts_are_their_limits() {
    for family in Distribution::ALL {
        let certain = match family {
            _ if family.is_count() => vec![(-2.0, 1.0, 0.0)],
            _ if family.is_non_negative() => vec![(-2.0, 1.0, 0.0), (0.0, 1.0, 0.0), (10.0, 0.0, 10.0)],
            _ => vec![(-2.0, 0.0, -2.0)],
        };
        for (mean, sd, value) in certain {
            let forecast = Forecast { mean, sd };
            assert_eq!(family.quantile_function(0.99)(forecast), value);
            assert_eq!((family.crps(forecast, value + 3.0), family.density(forecast, value)), (3.0, 1.0));
        }
    }
    let narrow = Forecast { mean: 9.0, sd: 2.0 };
    assert_eq!(Distribution::NegativeBinomial.crps(narrow, 4.0), Distribution::Poisson.crps(narrow, 4.0));
}

#[test]
fn results_scale_with_the_unit() {
    for family in Distribution::ALL.into_iter().filter(|family| !family.is_count()) {
        let results = |unit: f64| {
            let (forecast, outcome) = (Forecast { mean: 3.0 * unit, sd: 2.0 * unit }, 7.0 * unit);
            let quantile = family.quantile_function(0.9)(forecast);
            [quantile / unit, family.crps(forecast, outcome) / unit, family.density(forecast, outcome) * unit]
        };
        assert_eq!([2f64.powi(-900), 2f64.powi(900)].map(results), [results(1.0); 2], "{family:?}");
    }
}

#[test]
fn samples_have_the_moments_of_the_forecast() {
    for family in Distribution::ALL {
        let samples: Vec<f64> = crate::Law::Family(family)
            .samples(Forecast { mean: 10.0, sd: 5.0 }, 1, 0)
            .take(100_000)
            .collect();
        let mean_of = |term: fn(f64) -> f64| samples.iter().copied().map(term).sum::<f64>() / 1e5;
        let (variance, tolerance) = match family {
            Distribution::Poisson => (10.0, 0.2),
            // Its fourth moment is infinite, so a sample's variance settles slowly.
            Distribution::StudentT => (25.0, 3.0),
            _ => (25.0, 0.6),
        };
        assert!((mean_of(|sample| sample) - 10.0).abs() < 0.05, "{family:?}");
        assert!((mean_of(|sample| (sample - 10.0).powi(2)) - variance).abs() < tolerance, "{family:?}");
    }
}
