//! Trials as CSV: our own `trials.csv`, and the exports of Optuna and POT.

mod export;
mod import;
mod python;

pub use export::write_csv;
pub use import::read_csv;

/// How the column of a parameter starts, as in Optuna's export.
const PARAMETER_PREFIX: &str = "params_";
/// How a metric's column starts when its own name is taken.
const METRIC_PREFIX: &str = "metrics_";
/// POT's columns that are computed from the baseline, or that repeat a metric under POT's name.
const POT_COLUMNS: [&str; 4] = ["acc", "lat", "acc_loss", "lat_diff"];
/// The columns that every export has.
const FIXED_COLUMNS: [&str; 10] =
    ["trial", "state", "status", "node", "attempt", "exec_time", "started", "finished", "error", "params"];
