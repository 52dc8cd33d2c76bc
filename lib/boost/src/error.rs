//! Why a model cannot be trained or applied.

use muster_formats::table;

/// A fault in the data or the settings.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Table(#[from] table::Error),
    #[error("{0}, or name the column in --categorical or --ignore")]
    WordAmongNumbers(table::Error),
    #[error("{file}: name the column to forecast with --target; {advice}")]
    NoTarget { file: String, advice: String },
    #[error(
        "{0:?} is the target, which must be a number and is no feature; take it out of --ignore and --categorical"
    )]
    TargetAsFeature(String),
    #[error("{file}: no column is left to learn from; give at least one beside the target")]
    NoFeatures { file: String },
    #[error("{file}: no row has a value for {target:?}; give at least one")]
    NoRows { file: String, target: String },
    #[error("{file}: {rows} rows are more than the limit of {} for one rank; use more ranks", u32::MAX)]
    TooManyRows { file: String, rows: usize },
    #[error("{file} would be left over by {ranks} rank(s); run {} ranks, or remove it", .last + 1)]
    ShardLeftOver { file: String, last: usize, ranks: usize },
    #[error("{file} has a column {column:?} that the first shard lacks; give all shards the same columns")]
    ExtraColumnInShard { file: String, column: String },
    #[error(
        "{file} has a column {column} that the training table lacked; give x the same columns as in training"
    )]
    ExtraColumnInTensor { file: String, column: String },
    #[error("--{name} is {value}, but must be {allowed}")]
    Setting { name: &'static str, value: f64, allowed: &'static str },
    #[error("the loss's derivatives are no longer finite; lower --learning-rate")]
    Diverged,
}
