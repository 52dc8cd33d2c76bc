//! Trials as CSV: our own `trials.csv`, and the exports of Optuna and POT.

mod columns;
mod export;
mod import;
mod python;

pub use export::write_csv;
pub(crate) use import::at_row;
pub use import::read_csv;

/// How the column of a parameter starts, as in Optuna's export.
const PARAMETER_PREFIX: &str = "params_";
/// How a metric's column starts when its own name is taken.
const METRIC_PREFIX: &str = "metrics_";
/// POT's columns that are computed from the baseline, or that repeat a metric under POT's name.
const POT_COLUMNS: [&str; 4] = ["acc", "lat", "acc_loss", "lat_diff"];
/// The columns that every export has.
const FIXED_COLUMNS: [&str; 12] = [
    "trial",
    "state",
    "status",
    "node",
    "attempt",
    "exec_time",
    "started",
    "finished",
    "error",
    "params",
    "failure",
    "hardware",
];

/// Whether a spreadsheet would run `text`. An apostrophe before it keeps it text.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r'])
}

/// `cell` without the apostrophe that our export put before it.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| looks_like_formula(text)).unwrap_or(cell)
}
