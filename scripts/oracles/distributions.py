"""Writes testdata/distributions.csv: SciPy's quantiles, densities and CRPS for the ten families.

Usage: python scripts/oracles/distributions.py

Each CRPS is the integral that defines it, taken over SciPy's distribution function, so it shares no
formula with the code under test.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize, special, stats  # type: ignore[import-untyped]

OUTPUT = Path(__file__).parents[2] / "testdata" / "distributions.csv"
LEVELS = [1e-9, 0.05, 0.5, 0.9, 1 - 1e-9]
SHIFTED = [(10.0, 2.0), (-3e200, 1e199)]
POSITIVE = [(10.0, 2.0), (2.0, 2.0), (1.0, 3.0), (5.0, 30.0), (1e-200, 5e-201), (1e200, 7e198)]
NARROW = [(1e3, 3.2), (1e3, 3.1), (1e6, 300.0), (1e6, 1.0)]
FORECASTS = {
    **dict.fromkeys(["normal", "studentt", "laplace", "logistic", "gumbel"], SHIFTED),
    **dict.fromkeys(["lognormal", "gamma"], POSITIVE + NARROW),
    "weibull": [*POSITIVE, *NARROW, (1e6, 0.1)],
    "negativebinomial": [
        *[(10.0, 5.0), (0.2, 0.7), (0.01, 3.0), (3.0, 100.0), (4.0, 2.001), (1e3, 900.0)],
        *[(5e4, 300.0), (1e6, 1500.0), (1e6, 1e4), (1e9, 5e4)],
    ],
    "poisson": [(mean, mean**0.5) for mean in [1e-4, 0.3, 4.0, 30.0, 1e3, 9e4, 2e5, 1e9]],
}


def weibull_shape(variation: float) -> float:
    def miss(log_shape: float) -> float:
        power = math.exp(-log_shape)
        if power < 0.1:  # The logarithms of the gamma function would cancel.
            found = sum(special.zeta(n) * (2**n - 2) / n * (-power) ** n for n in range(2, 40))
        else:
            found = special.gammaln(1 + 2 * power) - 2 * special.gammaln(1 + power)
        return math.log(found / math.log1p(variation**2))

    return math.exp(optimize.brentq(miss, -5, 30, xtol=1e-15))


def frozen(family: str, mean: float, sd: float) -> Any:
    variation = sd / mean
    match family:
        case "normal":
            return stats.norm(mean, sd)
        case "studentt":
            return stats.t(3, mean, sd / 3**0.5)
        case "laplace":
            return stats.laplace(mean, sd / 2**0.5)
        case "logistic":
            return stats.logistic(mean, sd * 3**0.5 / math.pi)
        case "gumbel":
            scale = sd * 6**0.5 / math.pi
            return stats.gumbel_r(mean - np.euler_gamma * scale, scale)
        case "lognormal":
            return stats.lognorm(
                math.log1p(variation**2) ** 0.5, scale=mean / math.hypot(1, variation)
            )
        case "gamma":
            return stats.gamma(variation**-2, scale=sd * variation)
        case "weibull":
            shape = weibull_shape(variation)
            return stats.weibull_min(shape, scale=mean / special.gamma(1 + 1 / shape))
        case "negativebinomial":
            return stats.nbinom(mean**2 / (sd**2 - mean), mean / sd**2)
        case _:
            return stats.poisson(mean)


def crps(law: Any, is_count: bool, outcome: float) -> float:
    """The integral of (F(x) - [x >= outcome])², by Gauss's rule between close knots."""
    if is_count:
        knots = np.arange(law.ppf(1e-12), law.isf(1e-12) + 2)
    else:
        tails = special.expit(np.linspace(-36, 0, 3000))
        knots = np.concatenate([law.ppf(tails), law.isf(tails)])
    knots = np.unique(np.append(knots, outcome))
    nodes, weights = special.roots_legendre(1 if is_count else 12)
    halves = np.diff(knots)[:, None] / 2
    points = knots[:-1, None] + halves * (1 + nodes)
    misses = np.where(points < outcome, law.cdf(points), law.sf(points))
    return float(np.sum(misses**2 * weights * halves))


def cases(family: str, mean: float, sd: float) -> Iterator[tuple[str, float, float]]:
    law = frozen(family, mean, sd)
    is_count = family in ("negativebinomial", "poisson")
    # Beyond 4.5 standard deviations SciPy's incomplete gamma function fails for a large shape.
    is_fragile = family in ("gamma", "poisson") and mean > 400 * sd
    for level in [1e-5, *LEVELS[1:-1], 1 - 1e-5] if is_fragile else LEVELS:
        yield "quantile", level, law.ppf(level) if level <= 0.5 else law.isf(1 - level)
    inside = sorted({float(law.ppf(level)) for level in [0.01, 0.6, 0.9999]})
    for outcome in inside:
        yield "density", outcome, law.pmf(outcome) if is_count else law.pdf(outcome)
    for outcome in [*inside, mean, mean + 0.3 * sd, mean - 12 * sd, mean + 40 * sd]:
        yield "crps", outcome, crps(law, is_count, outcome)


def main() -> None:
    lines = ["family,mean,sd,quantity,at,value"]
    with np.errstate(over="ignore"):
        for family, forecasts in FORECASTS.items():
            for mean, sd in forecasts:
                for quantity, at, value in cases(family, mean, sd):
                    lines.append(f"{family},{mean!r},{sd!r},{quantity},{at!r},{float(value)!r}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
