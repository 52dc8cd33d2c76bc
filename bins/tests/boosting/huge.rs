//! Tables whose numbers are parsed straight into bins.

use std::fmt::Write;

use crate::drawn::Draws;
use crate::scratch::{Scratch, number};

/// With the row numbers and the target, just over 2²⁴ cells.
const ROWS: usize = 140_000;
const DIGITS: usize = 118;

#[test]
fn a_huge_table_gives_one_model_in_any_layout_and_the_trees_of_its_exact_numbers() {
    let (scratch, draws) = (Scratch::empty(), &mut Draws(5));
    let mut text = format!("n,size,kind,{}y\n", String::from_iter((0..DIGITS).map(|at| format!("d{at},"))));
    for row in 0..ROWS {
        let (size, noise) = (draws.normal(), draws.normal());
        let shown = if row % 50 == 0 { String::new() } else { format!("{size:.3}") };
        write!(text, "{row},{shown},{},", ["a", "b", "c"][row % 3]).unwrap();
        (0..DIGITS).for_each(|_| text.extend([char::from(b'0' + (10.0 * draws.uniform()) as u8), ',']));
        writeln!(text, "{:.3}", size + (row % 3) as f64 + noise * size.abs()).unwrap();
    }
    scratch.write("t.csv", text);
    let fit = "pgbm-fit --target y --n-estimators 3 --learning-rate 0.7 --max-leaves 8 --train";
    let (_, report) = scratch.exits(0, &format!("{fit} t.csv --model whole"));
    assert!(report.contains("column \"n\" is left out as an identifier"), "{report}");
    let scores = &scratch.json("head -20000 t.csv | pgbm-inspect --model whole --input -")[0];
    assert!((number(scores, "coverage") - 0.9).abs() < 0.02, "{scores}");

    scratch.exits(0, "mkdir parts; head -9 t.csv >parts/0.csv; sed 2,9d t.csv >parts/1.csv");
    let launcher = if cfg!(feature = "mpi") { "mpirun -n 2" } else { "" };
    assert!(scratch.model(&format!("{launcher} {fit} parts --threads 1")) == scratch.read("whole"));

    // One column fewer leaves it below the limit.
    let trees = |flags: &str| {
        scratch.model(&format!("{fit} t.csv --variance leaves {flags}"));
        scratch.json("head -500 t.csv | pgbm-predict --model model --input -")
    };
    assert!(trees("") == trees("--ignore n"));
}
