//! Ranks that divide a table read it as one rank does.

use crate::columns::{FIT, mixed};
use crate::formats::FORMATS;
use crate::identifiers::sorted_by_target;
use crate::scratch::{Scratch, generated};
use crate::totals::subtotalled;

/// The model, and what is said of the table.
fn outcome(scratch: &Scratch, launcher: &str, flags: &str) -> (Vec<u8>, String) {
    let (_, report) = scratch.exits(0, &format!("{launcher} {FIT} --threads 1 --model model {flags}"));
    (scratch.read("model"), report)
}

#[test]
fn ranks_divide_every_format() {
    let scratch = Scratch::empty();
    let model = |launcher, file| {
        outcome(&scratch, launcher, &format!("--train $TESTDATA/tables/{file} --target sold")).0
    };
    let expected = model("", "sales.csv");
    for file in ["sales.csv"].into_iter().chain(FORMATS) {
        assert!(model("mpirun -n 3", file) == expected, "{file}");
    }
}

#[test]
fn ranks_infer_and_warn_alike() {
    let scratch = Scratch::empty();
    // Only the later ranks see a day above 12, and only the last sees the field `late`.
    scratch.write("t.csv", mixed());
    scratch.write(
        "t.jsonl",
        "{\"x\":1,\"y\":1}\n{\"x\":2,\"y\":2}\n".repeat(40_000) + "{\"late\":true,\"y\":9}\n",
    );
    scratch.write("totals.csv", subtotalled());
    scratch.write("sorted.csv", sorted_by_target("entry", &generated(1500, 2), 0));
    for file in ["t.csv", "t.jsonl", "totals.csv", "sorted.csv"] {
        let flags = &format!("--train {file} --target y");
        assert_eq!(outcome(&scratch, "mpirun -n 4", flags), outcome(&scratch, "", flags));
    }
}

/// Reported as LightGBM issue 3882.
#[test]
fn an_empty_worker_gives_the_same_model() {
    let scratch = Scratch::empty();
    scratch.write("t", mixed());
    scratch.exits(
        0,
        "set -e; : > part0; cp t part1; head -n 1 t > part2; head -n 3 t > two; sed -i s,01/03,13/03, two",
    );
    let model = |launcher, table| outcome(&scratch, launcher, &format!("--train {table} --target y")).0;
    assert!(model("mpirun -n 3", "part{rank}") == model("", "t"));
    assert!(model("mpirun -n 4", "two") == model("", "two"));
}
