//! Parquet and JSON lines, as pyarrow and Python write them, beside the CSV of the same table.

use crate::columns::FIT;
use crate::scratch::{Scratch, number};

pub const FORMATS: [&str; 7] = [
    "sales.jsonl",
    "snappy.parquet",
    "gzip-int96.parquet",
    "zstd.parquet",
    "zstd-v2.parquet",
    "lz4.parquet",
    "brotli.parquet",
];

#[test]
fn every_format_gives_the_model_and_the_forecasts_of_the_csv() {
    let scratch = Scratch::empty();
    let outcome = |file: &str| {
        let model = scratch.model(&format!("{FIT} --train $TESTDATA/tables/{file} --target sold"));
        let predict = "pgbm-predict --model model --keep town --keep sold --density --csv --input";
        let forecasts = scratch.exits(0, &format!("{predict} $TESTDATA/tables/{file}")).0;
        assert_eq!(scratch.exits(0, &format!("gzip < $TESTDATA/tables/{file} | {predict} -")).0, forecasts);
        (model, forecasts)
    };
    let expected = outcome("sales.csv");
    for file in FORMATS {
        assert!(outcome(file) == expected, "{file}");
    }
}

#[test]
fn parquet_cells_are_kept_as_csv_would_write_them() {
    let scratch = Scratch::empty();
    scratch.model(&format!("{FIT} --train $TESTDATA/tables/sales.csv --target sold"));
    let kept = |file: &str| {
        let keep = "--keep price --keep share --keep cost --keep day --keep size";
        scratch.json(&format!("pgbm-predict --model model --input $TESTDATA/tables/{file} {keep}"))
    };
    assert!(kept("snappy.parquet") == kept("sales.csv"));
}

#[test]
fn parquet_columns_are_what_they_are_declared_to_be() {
    let scratch = Scratch::empty();
    let report = |file: &str| {
        scratch.exits(0, &format!("{FIT} --train $TESTDATA/tables/{file} --target sold --model model")).1
    };
    assert!(report("arrow.parquet").contains("  numbers     stars\n  categories  shop (3)\n"));
    let (report, expected) = (
        report("pandas.parquet"),
        "  numbers     stars, price
  dates       day
  categories  region (3), shop (3), grade (5), zip (2)
  ignored     bay\n",
    );
    assert!(report.contains(expected), "{report}");
    let lines = scratch.json("pgbm-predict --model model --input $TESTDATA/tables/pandas.parquet");
    assert_eq!([0, 1, 2, 3].map(|row| number(&lines[row], "mean").round()), [100.0, 0.0, 10.0, 20.0]);
    let later = ["NA", "", "null"].map(|region| format!("{region},0,0,1,1067,0.25,2024-01-01\n")).concat();
    assert_eq!(
        scratch.rounded_means(&format!("region,shop,stars,grade,zip,price,day\n{later}"), ""),
        [100.0, 0.0, 0.0]
    );
}

#[test]
fn numpy_files_are_tables_though_they_hold_strings() {
    let scratch = Scratch::empty();
    scratch.model(&format!("{FIT} --train $TESTDATA/tables/named.npz"));
    assert_eq!(scratch.rounded_means("x0,x1\n3,0\n1,2\n", ""), [30.0, 10.0]);
    let (_, report) =
        scratch.exits(0, &format!("{FIT} --train $TESTDATA/tables/records.npy --target y --model model"));
    assert!(report.contains("size, at0, at1\n  dates       day\n  categories  town (2)\n"), "{report}");
    assert_eq!(scratch.rounded_means("town,size,day,at0,at1\nKöln,0,1970-01-01,0,-1\n", ""), [10.0]);
    let kept = &scratch
        .json("pgbm-predict --model model --input $TESTDATA/tables/records.npy --keep day --keep at0")[9];
    assert!(kept["day"] == "1970-01-05T00:00:00Z" && kept["at0"] == "2", "{kept}");
}

#[test]
fn faults_in_parquet_are_named_with_their_cure() {
    let scratch = Scratch::empty();
    let fit = |ignore: &str| {
        format!("{FIT} --train $TESTDATA/tables/odd.parquet --target sold --model model --ignore {ignore}")
    };
    scratch.refuses(&fit("day"), "column \"tags\" holds lists");
    scratch
        .refuses(&fit("tags"), "odd.parquet: row 3: column \"day\" holds dates, but this cell is \"soon\"");
    assert!(scratch.exits(0, &fit("tags,day")).1.contains("  numbers     shop.floor\n"));
    scratch.refuses(
        &format!("head -c 900 $TESTDATA/tables/zstd.parquet | {FIT} --train - --target sold --model model"),
        "this Parquet file is damaged or cut short",
    );
}

#[test]
fn a_field_may_be_null_absent_in_any_order_or_first_seen_late() {
    let scratch = Scratch::empty();
    let early = "{\"a\": 1, \"y\": 10}\r\n\n{\"y\": 10, \"a\": NaN}\n".repeat(30_000);
    let report = scratch
        .report_of(&(early + &"{\"a\":null,\"late\":\"\\u00e9\",\"y\":20}\n".repeat(3000)), "--target y");
    assert!(report.contains("categories  late (1)"), "{report}");
    let later = "{\"a\":1,\"other\":[{\"late\":\"}\"}]}\n{\"late\":\"é\"}\n{}";
    assert_eq!(scratch.rounded_means(later, ""), [10.0, 20.0, 10.0]);
    let (stdout, stderr) =
        scratch.exits(0, "echo '{\"a\":1.50}' | pgbm-predict --model model --input - --keep a");
    assert!(
        stdout.starts_with("{\"a\":\"1.50\",") && stderr.contains("lack the field \"late\""),
        "{stdout}{stderr}"
    );
}

#[test]
fn faults_in_json_lines_are_named() {
    let scratch = Scratch::empty();
    for (text, words) in [
        (
            "{\"x\":1,\"y\":2}\n\n{\"x\":1,\"y\":}\n",
            "t, line 3: expected value at column 12; give one JSON object per line",
        ),
        ("{\"x\":1,\"y\":2}\n[1,2]\n", "t, line 2: this is not an object"),
        ("{\n  \"y\": 2\n}\n", "t, line 1: EOF while parsing an object"),
        ("{\"x\":1,\"y\":2}\n{\"x\":\"oops\",\"y\":2}\n", "t, line 2: column \"x\" holds numbers"),
        ("{\"x\":1,\"z\":2}\n", "t: there is no column \"y\""),
        ("# sales\n{\"x\":1,\"y\":2}\n", "t, line 1: expected value at column 1"),
        ("[\n  {\n    \"y\": 2\n  }\n]", "t: this is a JSON array"),
        ("[{\"x\":1,\"y\":2}]", "t: this is a JSON array"),
    ] {
        scratch.write("t", text);
        scratch.refuses(&format!("{FIT} --train t --target y --model model"), words);
    }
    scratch.report_of("x,y\n1,2\n", "--target y");
    scratch.refuses("echo '{\"z\":1}' | pgbm-predict --model model --input -", "there is no column \"x\"");
}
