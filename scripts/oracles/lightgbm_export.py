"""Has LightGBM predict from the exports in testdata/lightgbm, and writes its means beside them.

Usage, after a change to the export:
    MUSTER_BLESS=1 cargo test -p muster-boost --lib lightgbm
    python scripts/oracles/lightgbm_export.py

It also writes SHAP values, and runs the recipe of docs/inspecting.md, for which the tools must be
on the PATH.
"""

import contextlib
import csv
import itertools
import json
import re
import subprocess
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

FOLDER = Path(__file__).parents[2] / "testdata" / "lightgbm"
# Values on and beside the thresholds of `awkward` in lib/boost/src/inspect/samples.rs.
COLUMNS = {
    "größe m²": ["", "-inf", "-1e-30", "0", "0.09999999999999999", "0.1", "inf"],
    "größe_m²": ["", "-inf", "1"],
    '{"kind": a=b}': ["", 'say "ja"', "k1", "k33", "k69", "unseen"],
}


def check_recipe(header: str, lines: list[str], flags: str) -> None:
    manual = (FOLDER.parents[1] / "docs" / "inspecting.md").read_text()
    (recipe,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("new.csv").write_text("\n".join([header, *lines, ""]))
        for line in [
            f"pgbm-fit --train new.csv --target y --model m {flags}",
            "pgbm-inspect --model m --export-lightgbm price.txt --dump price.json",
            "pgbm-predict --model m --input new.csv --output ours",
        ]:
            subprocess.run(line.split(), check=True, capture_output=True)
        found: dict[str, np.ndarray] = {}
        exec(recipe, found)
        forecasts = map(json.loads, Path("ours").read_text().splitlines())
        ours = [
            row["mean"] if "mean" in row else [*row["probabilities"].values()] for row in forecasts
        ]
    np.testing.assert_allclose(found["means"], ours, rtol=1e-9)


def check_recipes() -> None:
    # What pandas misreads by default: integer categories, spaces after commas, and `None`.
    shops, pools, sizes = ["7", "12", "30", ""], ["None", "small", "NA"], ["0.1", "2.5", "null"]
    rows = itertools.product(shops, pools, sizes)
    lines = [f"{', '.join(row)}, {index}" for index, row in enumerate(rows)]
    check_recipe("shop, pool, size, y", lines * 20, "--categorical shop --n-estimators 20")

    # An average of chosen trees, on rare categories and the parts of a date.
    days = pd.date_range("2020-01-01", periods=4000, freq="7h")
    levels = [(at % 400 * 7 % 10 + day.weekday() + day.month, day) for at, day in enumerate(days)]
    for targets in ([str(level) for level in range(30)], sorted("abc" * 10)):
        lines = [f"s{at % 400},{day},{targets[level]}" for at, (level, day) in enumerate(levels)]
        check_recipe("shop,day,y", lines, "")


def write_contributions() -> None:
    """LightGBM's SHAP values of the first rows of the credit table, under a stored model."""
    testdata = FOLDER.parent
    line = ["pgbm-inspect", "--model", f"{testdata}/credit-v2.model", "--export-lightgbm", "-"]
    booster = lightgbm.Booster(model_str=subprocess.check_output(line, text=True))
    frame = pd.read_csv(testdata / "credit.csv", nrows=100).drop(columns="Price")
    words = frame.select_dtypes(exclude="number").columns
    values = booster.predict(frame.astype(dict.fromkeys(words, "category")), pred_contrib=True)
    table = pd.DataFrame(values, columns=[*frame.columns, "base"])
    table.to_csv(FOLDER / "contributions.csv", index=False)


def main() -> None:
    check_recipes()
    write_contributions()
    table = FOLDER / "rows.csv"
    with table.open("w", newline="") as file:
        # The first column keeps a row of missing cells from being a blank line.
        rows = [(index, *row) for index, row in enumerate(itertools.product(*COLUMNS.values()))]
        csv.writer(file, lineterminator="\n").writerows([("row", *COLUMNS), *rows])
    kind = list(COLUMNS)[-1]
    frame = pd.read_csv(table, dtype={kind: "category"})[list(COLUMNS)]

    for export in sorted(FOLDER.glob("*.txt")):
        booster = lightgbm.Booster(model_file=export)
        means = booster.predict(frame)
        # Codes in an array, LightGBM's own copy and its JSON must all work too.
        codes = {name: code for code, name in enumerate(booster.pandas_categorical[0])}
        array = frame.assign(**{kind: [codes.get(name, np.nan) for name in frame[kind]]}).to_numpy(
            float
        )
        assert np.array_equal(
            means, lightgbm.Booster(model_str=booster.model_to_string()).predict(array)
        )
        assert len(booster.dump_model()["feature_names"]) == len(COLUMNS)
        export.with_suffix(".means").write_text("".join(f"{float(mean)!r}\n" for mean in means))


if __name__ == "__main__":
    main()
