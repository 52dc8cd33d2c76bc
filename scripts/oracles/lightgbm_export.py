"""Has LightGBM predict from the exports in testdata/lightgbm, and writes its means beside them.

Usage, after a change to the export:
    MUSTER_BLESS=1 cargo test -p muster-boost --lib lightgbm
    python scripts/oracles/lightgbm_export.py
"""

import csv
import itertools
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd  # type: ignore[import-untyped]

FOLDER = Path(__file__).parents[2] / "testdata" / "lightgbm"
# Values on and beside the thresholds of `awkward` in lib/boost/src/inspect/samples.rs.
COLUMNS = {
    "größe m²": ["", "-inf", "-1e-30", "0", "0.09999999999999999", "0.1", "inf"],
    "größe_m²": ["", "-inf", "1"],
    '{"kind": a=b}': ["", 'say "ja"', "k1", "k33", "k69", "unseen"],
}


def main() -> None:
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
