"""How good pgbm-fit's forecasts are on generated tables: intervals, demand, and aggregates."""

import json
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
from numpy.typing import NDArray

from rows import print_header, print_row

Table = dict[str, NDArray[np.float64]]
SALES = "--ignore day --categorical store,item"
DRAW = np.random.default_rng(0)


def forecast(train: Table, test: Table, flags: str, levels: list[float]) -> NDArray[np.float64]:
    """For each test row, the mean and then the quantiles."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in (("train", train), ("test", test)):
            cells = np.column_stack(list(table.values()))
            np.savetxt(Path(folder, name), cells, "%.9g", ",", header=",".join(table), comments="")
        fit = f"pgbm-fit --train train --target y --model model --n-estimators 100 {flags}"
        predict = "pgbm-predict --model model --input test --quantiles " + ",".join(
            map(str, levels)
        )
        for command in (fit, predict):
            done = subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
    rows = map(json.loads, done.stdout.splitlines())
    return np.array([[row["mean"], *row["quantiles"]] for row in rows])


def split(table: Table, is_test: NDArray[np.bool_]) -> tuple[Table, Table]:
    return {k: v[~is_test] for k, v in table.items()}, {k: v[is_test] for k, v in table.items()}


def pinball(truth: NDArray[np.float64], quantiles: NDArray[np.float64], level: float) -> float:
    return float(np.maximum(level * (truth - quantiles), (level - 1) * (truth - quantiles)).mean())


def intervals() -> None:
    print_header(["Rows", "Learning rate", "`leaves`", "`calibrated`", "Its quiet and noisy rows"])
    for rows, rate in ((5000, 0.3), (5000, 0.1), (5000, 0.03), (200_000, 0.1)):
        table: Table = dict(zip("abcde", DRAW.random((5, rows + 20_000)), strict=True))
        noise = (0.3 + 2 * table["c"]) * DRAW.standard_t(5, rows + 20_000)
        table["y"] = 4 * np.cos(5 * table["a"]) * table["b"] + noise
        train, test = split(table, np.arange(rows + 20_000) >= rows)
        cells = []
        for method in ("leaves", "calibrated"):
            flags = f"--learning-rate {rate} --variance {method}"
            _, low, high = forecast(train, test, flags, [0.05, 0.95]).T
            hits = (low <= test["y"]) & (test["y"] <= high)
            cells.append(f"{hits.mean():.1%}")
        ends = f"{hits[test['c'] < 0.2].mean():.1%}, {hits[test['c'] > 0.8].mean():.1%}"
        print_row([f"{rows:,}", str(rate), *cells, ends])


def sales(level: float) -> tuple[Table, Table]:
    """Daily sales of 60 items in 5 stores. The last 40 of 240 days are the test."""
    day, store, item = (axis.ravel() for axis in np.indices((240, 5, 60)))
    price, weather = DRAW.random(len(day)), DRAW.random((240, 5))[day, store]
    rate = level * DRAW.lognormal(0, 0.8, (5, 60))[store, item] * (1.5 - price)
    rate *= np.exp(0.15 * np.sin(5 * weather + item % 4) + 0.04 * (day % 7))
    counts = DRAW.poisson(rate * DRAW.gamma(8, 1 / 8, len(day)))
    columns = [day, day % 7, store, item % 4, item, weather, price, counts]
    names = ["day", "weekday", "store", "department", "item", "weather", "price", "y"]
    return split({k: v.astype(float) for k, v in zip(names, columns, strict=True)}, day >= 200)


def demand() -> None:
    train, test = sales(0.165)
    levels = [0.1, 0.5, 0.75, 0.9, 0.95, 0.99]
    x, x_test = (np.column_stack(list(table.values())[1:-1]) for table in (train, test))
    theirs = []
    for level in levels:
        settings = {"objective": "quantile", "alpha": level, "verbose": -1}
        model = lightgbm.train(
            settings, lightgbm.Dataset(x, train["y"], categorical_feature=[1, 3])
        )
        theirs.append(pinball(test["y"], np.asarray(model.predict(x_test)), level))
    print_header(
        [
            f"Pinball loss over LightGBM's, {np.mean(test['y'] == 0):.0%} zeros",
            *map(str, levels),
            "All",
        ]
    )
    for loss in ("squared", "poisson"):
        flags = f"{SALES} --time day --loss {loss}"
        quantiles = forecast(train, test, flags, levels)[:, 1:].T
        ours = [pinball(test["y"], *pair) for pair in zip(quantiles, levels, strict=True)]
        ratios = [*np.divide(ours, theirs), sum(ours) / sum(theirs)]
        print_row([f"`--loss {loss}`", *(f"{ratio:.3f}" for ratio in ratios)])


def aggregates() -> None:
    train, test = sales(10)
    stores = (test["day"] * 5 + test["store"]).astype(int)
    groups = [np.arange(len(stores)), stores * 4 + test["department"].astype(int), stores]
    levels = "--loss hierarchical --group store,day --group department,store,day"
    print_header(["Leaves", "RMSE over squared loss's: rows", "Departments", "Stores"])
    for leaves in (8, 32):
        errors = []
        for loss in ("", levels):
            flags = f"{SALES} --variance leaves --max-leaves {leaves} {loss}"
            error = forecast(train, test, flags, [0.5])[:, 0] - test["y"]
            errors.append([np.linalg.norm(np.bincount(group, error)) for group in groups])
        print_row([str(leaves), *(f"{ratio:.3f}" for ratio in np.divide(errors[1], errors[0]))])


if __name__ == "__main__":
    for part in (intervals, demand, aggregates):
        part()
        print()
