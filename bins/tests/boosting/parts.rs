//! A folder of parts is the table of their rows.

use crate::columns::{FIT, table};
use crate::scratch::Scratch;

/// `whole.csv`, and its rows in `parts`: twelve files of unlike sizes under `year=…/town=…`, among Spark's litter.
fn partitioned() -> Scratch {
    let scratch = Scratch::empty();
    let towns = [("A%2FB", "A/B"), ("Bad%20Ems", "Bad Ems"), ("__HIVE_DEFAULT_PARTITION__", "")];
    let mut whole = "x,note,y,year,town\n".to_owned();
    for part in 0..12 {
        let (year, (escaped, town)) = (9 + part / 6, towns[part / 2 % 3]);
        let mut text = if part == 5 { "Y;x;note\n" } else { "x,note,y\n" }.to_owned();
        for row in 0..part * 37 % 50 {
            let note = ["\"two\nlines\"", "plain", "\"a \"\"b\"\"\""][(row + part) % 3];
            let y = row % 7 + 10 * year + 3 * town.len() + note.len();
            whole += &format!("{},{note},{y},{year},{town}\n", row % 7);
            text += &if part == 5 {
                format!("{y};{};{note}\n", row % 7)
            } else {
                format!("{},{note},{y}\n", row % 7)
            };
        }
        let folder = format!("parts/year={year}/town={escaped}");
        std::fs::create_dir_all(scratch.path(&folder)).unwrap();
        scratch.write(&format!("{folder}/data_{}.csv", [2, 10][part % 2]), text);
    }
    scratch.write("whole.csv", whole);
    scratch.exits(
        0,
        "cd parts && echo done >_SUCCESS && echo 1 >.data.crc && : >empty.csv && gzip year=9/*Ems/*_2.csv",
    );
    scratch
}

#[test]
fn a_folder_gives_the_model_and_the_forecasts_of_one_file() {
    let scratch = partitioned();
    let outcome = |table: &str| {
        let model = scratch.model(&format!("{FIT} --train {table} --valid {table} --target y"));
        let predict = "pgbm-predict --model model --keep town --keep note --keep year --csv --input";
        let scores = scratch.exits(0, &format!("pgbm-inspect --model model --input {table}")).0;
        (model, scratch.exits(0, &format!("{predict} {table}")).0, scores)
    };
    assert!(outcome("parts") == outcome("whole.csv"));
    let by_key = |table: &str| scratch.model(&format!("{FIT} --train {table} --target year"));
    assert!(by_key("parts/") == by_key("whole.csv"));
}

#[test]
#[cfg(feature = "mpi")]
fn ranks_divide_a_folder_within_its_files() {
    let scratch = partitioned();
    let model = |launcher: &str, flags: &str| scratch.model(&format!("{launcher} {FIT} --threads 1 {flags}"));
    let expected = model("", "--train whole.csv --target y");
    for launcher in ["mpirun -n 2", "mpirun -n 5"] {
        assert!(model(launcher, "--train parts --target y") == expected, "{launcher}");
    }
    let parquet = "--train $TESTDATA/tables/pyarrow-parts --target sold";
    assert!(model("mpirun -n 3", parquet) == model("", parquet));
}

#[test]
#[cfg(feature = "mpi")]
fn ranks_refuse_copies_of_a_folder_that_differ() {
    let scratch = partitioned();
    let fit = format!("{FIT} --threads 1 --target y --model model --train");
    let line = |change: &str| {
        format!("rm -rf copy && cp -r parts copy && {change} && mpirun -n 1 {fit} parts : -n 1 {fit} copy")
    };
    scratch.exits(0, &line("true"));
    scratch.refuses(&line("mv copy/year=10 copy/year=11"), "rank 1's has other files");
    scratch.refuses(&line("sed -i s/plain/plane/ copy/year=10/*Ems/*_10.csv"), "rank 1's has other bytes");
}

#[test]
fn the_folders_of_pyarrow_and_duckdb_hold_the_rows_that_they_were_given() {
    let scratch = Scratch::empty();
    scratch.model(&format!("{FIT} --train $TESTDATA/tables/pyarrow-parts --target sold"));
    let rows = |table: &str| {
        let predict = "pgbm-predict --model model --keep town --keep day --keep sold --input";
        let lines = scratch.exits(0, &format!("{predict} $TESTDATA/tables/{table} | sort")).0;
        assert_eq!(lines.lines().count(), 60);
        lines
    };
    assert_eq!(rows("pyarrow-parts"), rows("sales.csv"));
    assert_eq!(rows("duckdb-parts"), rows("sales.csv"));
}

#[test]
fn parts_need_no_header_and_a_key_may_be_a_column_too() {
    let scratch = Scratch::empty();
    scratch.write("t", table("x,k,y", |row| format!("{},{},{}", row % 7, row / 30, row % 7 + row / 30)));
    let lines = "tail -n +2 t >rows && mkdir -p bare keyed/k={0,1} && split -l 25 rows bare/";
    scratch.exits(0, &format!("{lines} && head -n 31 t >keyed/k=0/a && sed 2,31d t >keyed/k=1/a"));
    let model = |flags: &str| scratch.model(&format!("{FIT} {flags}"));
    assert!(model("--train bare --target -1") == model("--train rows --target -1"));
    assert!(model("--train keyed --target y") == model("--train t --target y"));
}

#[test]
fn a_folder_that_is_not_one_whole_table_is_refused_by_name() {
    let scratch = Scratch::empty();
    scratch.write("t", table("x,y", |row| format!("{},{row}", row % 7)));
    for (change, words) in [
        ("rm p/a", "p: this folder holds no table"),
        ("cut -d, -f2 t >p/b", "p/b: it lacks the column \"x\" of p/a"),
        ("sed 's/$/,z/' t >p/b", "p/b: it has a column \"z\", which p/a lacks"),
        ("sed '3s/$/x/' t >p/b", "p/b, line 3"),
        ("cp $TESTDATA/tables/sales.jsonl p/b", "p/b: this is JSON lines"),
        ("cp $TESTDATA/tables/named.npz p/b", "p/b: this is a tensor file"),
        ("mkfifo p/b", "p/b: this is a pipe"),
        ("ln -s gone p/b", "p/b: cannot read it"),
        ("mkdir p/k=1 && cp t p/k=1", "p/k=1/t: its key=value folders are"),
        ("rm p/a && mkdir p/k=1 && tail -n +2 t >p/k=1/t", "p/k=1/t: it has no header"),
        ("mkdir p/_temporary", "has not finished"),
        ("mkdir p/_delta_log", "export those as plain Parquet"),
    ] {
        let fit = format!("{FIT} --train p --target y --model model");
        scratch.refuses(&format!("rm -rf p && mkdir p && cp t p/a && {change} && {fit}"), words);
    }
}

#[test]
fn no_output_goes_among_the_parts() {
    let scratch = partitioned();
    let fit = format!("{FIT} --train parts --target y");
    scratch.model(&fit);
    for line in [
        &format!("{fit} --model parts/model"),
        &format!("{fit} --model other --checkpoint parts/year=9/saved"),
        "pgbm-predict --model model --input parts --output parts/empty.csv",
        "pgbm-inspect --model model --input parts --report parts/report.html",
    ] {
        scratch.refuses(line, "among the parts of parts");
    }
}
