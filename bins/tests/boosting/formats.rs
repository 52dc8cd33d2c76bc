//! Parquet and JSON lines, as pyarrow and Python write them, beside the CSV of the same table.

use crate::columns::FIT;
use crate::scratch::Scratch;

pub const FORMATS: [&str; 5] =
    ["sales.jsonl", "snappy.parquet", "gzip-int96.parquet", "zstd.parquet", "zstd-v2.parquet"];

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
fn faults_in_parquet_are_named_with_their_cure() {
    let scratch = Scratch::empty();
    let fit = |ignore: &str| {
        format!("{FIT} --train $TESTDATA/tables/odd.parquet --target sold --model model --ignore {ignore}")
    };
    scratch.refuses(&fit("code,packed"), "column \"tags\" holds lists");
    scratch.refuses(&fit("tags,code"), "column \"packed\" is compressed with BROTLI");
    scratch.refuses(
        &fit("tags,packed"),
        "odd.parquet: row 3: column \"code\" holds numbers, but this cell is \"many\"",
    );
    assert!(scratch.exits(0, &fit("tags,code,packed")).1.contains("  numbers     shop.floor\n"));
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
