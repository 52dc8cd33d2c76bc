"""Writes testdata/tables/: made-up tables, as pandas, pyarrow, DuckDB and NumPy save them."""

import datetime
import decimal
import json
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parents[2] / "testdata" / "tables"
ROWS = 60


def sales() -> pa.Table:
    """A column of each type, all of which bear on the target `sold`, and most with gaps."""
    rng = np.random.default_rng(1)
    draws = rng.integers(0, 40, (11, ROWS)).tolist()
    start = datetime.datetime(1969, 12, 10, tzinfo=datetime.UTC)
    moments = [start + datetime.timedelta(hours=31 * n, milliseconds=125 * n) for n in range(40)]
    towns = ["Köln", "Bonn", 'Ulm, "old"', "Two\nlines"]
    makers: dict[str, tuple[pa.DataType, Callable[[int], object]]] = {
        "price": (pa.float64(), lambda n: n / 7),
        "share": (pa.float32(), lambda n: n / 10),
        "stock": (pa.int16(), lambda n: n - 20),
        "visits": (pa.uint32(), lambda n: n * 100_000_000),
        "cost": (pa.decimal128(12, 2), lambda n: decimal.Decimal(n * 7 - 100) / 100),
        "open": (pa.bool_(), lambda n: n >= 20),
        "town": (pa.string(), lambda n: towns[n // 10]),
        "size": (pa.dictionary(pa.int8(), pa.string()), lambda n: "SMLX"[n // 10]),
        "day": (pa.date32(), lambda n: moments[n].date()),
        "seen": (pa.timestamp("ms"), lambda n: moments[n].replace(tzinfo=None)),
        "paid": (pa.timestamp("us", "Asia/Kolkata"), lambda n: moments[n]),
    }
    columns = {}
    for (name, (kind, make)), numbers in zip(makers.items(), draws, strict=True):
        cells = [
            None if row > 0 and rng.random() < 0.1 else make(n) for row, n in enumerate(numbers)
        ]
        columns[name] = pa.array(cells, kind)
    columns["sold"] = pa.array(np.sum(draws, axis=0))
    fields = [
        pa.field(name, cells.type, nullable=name != "sold") for name, cells in columns.items()
    ]
    return pa.table(columns, pa.schema(fields))


def declared() -> None:
    """Columns whose types say what their cells cannot. `sold` follows the region alone."""
    rows = range(ROWS)
    frame = pd.DataFrame(
        {
            "region": [["NA", None, "EU", ""][row % 4] for row in rows],
            "shop": pd.Categorical([row % 3 for row in rows]),
            "stars": pd.Categorical([row % 5 for row in rows], ordered=True),
            "grade": [["1", "2", "3", "4", "1", "2", "5A"][row % 7] for row in rows],
            "zip": [["01067", "1067"][row // 2 % 2] for row in rows],
            "price": [f"{row * 7 % ROWS}.25" for row in rows],
            "day": [f"2024-01-{row % 9 + 1:02}" for row in rows],
            "sold": [[100, 0, 10, 20][row % 4] for row in rows],
        },
        index=pd.Index([row * row % 7 for row in rows], name="bay"),
    )
    frame.to_parquet(FOLDER / "pandas.parquet", write_statistics=False)
    # Without pandas' notes, only Arrow's schema tells of the dictionaries.
    table = pa.Table.from_pandas(frame[["shop", "stars", "sold"]], preserve_index=False)
    pq.write_table(table.replace_schema_metadata(), FOLDER / "arrow.parquet")


def from_numpy() -> None:
    """`y` is ten times the first column of `x`, and follows the town among the records."""
    x = np.array([[row % 4, row % 3] for row in range(ROWS)], "f4")
    np.savez_compressed(FOLDER / "named.npz", names=["a", "b"], X=x, y=10 * x[:, 0])
    fields = [("town", "U4"), ("size", "f4"), ("day", "M8[D]"), ("at", "i2", (2,)), ("y", "i8")]
    rows = [
        (["Köln", "Ulm"][row % 2], row % 3, row % 5, (row % 7, -1), 10 + 10 * (row % 2))
        for row in range(ROWS)
    ]
    np.save(FOLDER / "records.npy", np.array(rows, np.dtype(fields, align=True)))


def partitioned(whole: pa.Table) -> None:
    """Folders with a part for each town, whose names need escapes, and one for no town."""
    table = whole.select(["price", "day", "town", "sold"])
    pq.write_to_dataset(
        table,
        FOLDER / "pyarrow-parts",
        partition_cols=["town"],
        basename_template="part-{i}.parquet",
        write_statistics=False,
        store_schema=False,
    )
    duckdb.from_arrow(table).write_csv(
        str(FOLDER / "duckdb-parts"), partition_by=["town"], overwrite=True
    )


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    table = sales()
    frame = table.to_pandas()
    frame.to_csv(FOLDER / "sales.csv", index=False)
    # By way of the CSV, because JSON has no dates or decimals.
    spelt = pd.read_csv(FOLDER / "sales.csv")
    with (FOLDER / "sales.jsonl").open("w") as lines:
        for row in spelt.to_dict("records"):
            present = {name: cell for name, cell in row.items() if not pd.isna(cell)}
            print(json.dumps(present), file=lines)

    small = {"write_statistics": False, "store_schema": False}
    pages = {"data_page_size": 1, "write_batch_size": 8}
    pq.write_table(table, FOLDER / "snappy.parquet", row_group_size=25, **small)
    pq.write_table(
        table,
        FOLDER / "gzip-int96.parquet",
        compression="gzip",
        use_deprecated_int96_timestamps=True,
        store_decimal_as_integer=True,
        **small,
    )
    for codec in ["zstd", "lz4", "brotli"]:
        pq.write_table(table, FOLDER / f"{codec}.parquet", compression=codec, **small)
    pq.write_table(
        table,
        FOLDER / "zstd-v2.parquet",
        compression="zstd",
        data_page_version="2.0",
        use_dictionary=False,
        **pages,
        **small,
    )
    odd = pa.table(
        {
            "tags": [[1, 2], [], [3]],
            "shop": [{"floor": 1}, None, {"floor": 3}],
            "day": ["2024-01-01", "2024-01-02", "soon"],
            "sold": [1, 2, 3],
            "__index_level_0__": [7, 8, 9],
        }
    )
    pq.write_table(odd, FOLDER / "odd.parquet", **small)
    partitioned(table)
    declared()
    from_numpy()


if __name__ == "__main__":
    main()
