"""The table of the boosting benchmarks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def friedman(rows: int, features: int, seed: int) -> tuple[Floats, Floats]:
    """Friedman's first problem: five features that matter, and noise of variance 1."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features), dtype=np.float32)
    a, b, c, d, e = x[:, :5].T
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return x, (y + rng.standard_normal(rows)).astype(np.float32)
