//! Real ranks under `mpirun`.

use nix::sys::signal::Signal;

use crate::scratch::{CREDIT, Scratch, generated, safetensors};
use crate::stopping::resumes_exactly;

const FIT: &str = "pgbm-fit --n-estimators 8 --threads 1";

#[test]
fn uneven_and_empty_shards_give_the_model_and_the_score_of_one_rank() {
    let scratch = Scratch::new();
    let lines: Vec<&str> = CREDIT.split_inclusive('\n').collect();
    scratch.write("part0", "");
    scratch.write("part1", lines[..4000].concat());
    scratch.write("part2", lines[0]);
    scratch.write("part3", lines[0].to_owned() + &lines[4000..].concat());
    let outcome = |launcher: &str, table: &str| {
        let flags = "--target Price --bagging-fraction 0.7 --feature-fraction 0.7 --model model";
        let mut done =
            scratch.json(&format!("{launcher} {FIT} --train {table} --valid {table} {flags}")).pop().unwrap();
        done["seconds"].take();
        (done, scratch.read("model"))
    };
    let expected = outcome("", "credit.csv");
    assert!(outcome("mpirun -n 3", "credit.csv") == expected);
    assert!(outcome("mpirun -n 4", "part{rank}") == expected);
    scratch.refuses(
        &format!("mpirun -n 2 {FIT} --train part{{rank}} --target Price --model model"),
        "part3 would be left over",
    );
}

#[test]
fn sampled_bins_and_long_histograms_give_one_model() {
    let scratch = Scratch::new();
    scratch.write("long", safetensors(&generated(80_000, 5)));
    scratch.write("wide", safetensors(&generated(600, 300)));
    for fit in ["long", "wide"].map(|table| format!("{FIT} --train {table} --max-leaves 6")) {
        let expected = scratch.model(&fit);
        // Few ranks sum through shared memory, and more by messages.
        for ranks in [2, 5] {
            assert!(scratch.model(&format!("mpirun -n {ranks} {fit}")) == expected, "{ranks} ranks: {fit}");
        }
    }
}

#[test]
fn ranks_agree_on_quoted_newlines_and_on_the_kinds_of_columns() {
    let scratch = Scratch::new();
    // The first rank sees only numbers in `code`, and some ranks start inside a cell that looks like rows.
    let note = "1,2,3\n".repeat(40);
    scratch
        .write("t", format!("code,note,y\n1,a,1\n2,\"{note}\",2\nA,5\" pipe,3\nB,\"{note}\"\"\",4\nC,b,5\n"));
    let fit = format!("{FIT} --train t --target y --min-data-in-leaf 1");
    assert!(scratch.model(&format!("mpirun -n 5 {fit}")) == scratch.model(&fit));
}

#[test]
fn a_fault_on_one_rank_or_on_all_ends_the_job_with_one_message() {
    let scratch = Scratch::new();
    let fit = format!("mpirun -n 3 {FIT} --model model");
    scratch.write("t", format!("{CREDIT}good,9\n"));
    scratch.refuses(&format!("{fit} --train t --target Price"), "t, line 4456: this row has 2 cells");
    scratch.refuses(&format!("{fit} --train credit.csv --target Prize"), "did you mean \"Price\"?");
    scratch.write("s0", "a,y\n1,2\n");
    scratch.write("s2", "a,y\n1,2\n");
    scratch.refuses(&format!("{fit} --train s{{rank}} --target y"), "s1: cannot read it");
    scratch.write("s1", "y,b,a\n1,2,3\n");
    scratch.refuses(&format!("{fit} --train s{{rank}} --target y"), "s1 has a column \"b\"");
    assert!(!scratch.path("model").exists());
}

#[test]
fn signalled_ranks_stop_together_and_one_rank_can_resume() {
    resumes_exactly("mpirun -n 2", Signal::SIGUSR1, "");
}

#[test]
fn every_loss_even_one_in_python_and_calibration_give_one_file_at_any_rank_count() {
    use crate::losses::{HELPER, LEVELS, SALES};
    let scratch = Scratch::empty();
    scratch.sales();
    for flags in [
        LEVELS,
        "--loss quantile --quantile 0.7 --weight price --time day --monotone-constraints weekday=1",
        "--loss tweedie --valid test.csv --variance leaves --optimize-distribution --weight weather",
        "--loss 'log(cosh(pred - y)) + sum(pred - y, day)^2 / 1e5' --derivatives approx --variance leaves",
        &format!("--loss-command \"{HELPER} store day\" --group store,day --variance leaves"),
    ] {
        let fit =
            format!("pgbm-fit --train train.csv --target y {SALES} --n-estimators 4 --max-leaves 5 {flags}");
        let shared = scratch.model(&format!("mpirun -n 4 {fit} --threads 1"));
        assert!(shared == scratch.model(&format!("{fit} --threads 3 --simd portable")), "{flags}");
    }
}

#[test]
fn a_killed_rank_ends_all_and_the_fit_resumes_at_another_rank_count() {
    crate::stopping::survives_kills("mpirun -n 2", "");
}

#[test]
fn a_large_table_spares_the_same_rows_however_it_is_sharded() {
    let scratch = Scratch::empty();
    scratch.draw([81_000, 1], |row, draws| draws.poisson(9.0 * row[0]));
    scratch.exits(0, "head -778 train.csv > part0; head -1 train.csv > part1; sed 2,778d train.csv > part2");
    for flags in ["", "--time c"] {
        let fit = format!("pgbm-fit --target y --n-estimators 3 --max-leaves 4 --threads 1 {flags} --train");
        assert!(
            scratch.model(&format!("mpirun -n 3 {fit} 'part{{rank}}'"))
                == scratch.model(&format!("{fit} train.csv"))
        );
    }
}
