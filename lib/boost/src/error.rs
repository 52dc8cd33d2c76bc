//! Why a model cannot be trained or applied.

use muster_table as table;

/// A fault in the data or the settings.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Table(#[from] table::Error),
    #[error(transparent)]
    Gpu(#[from] muster_gpu::Error),
    #[error("{error}, or name the column in {flags}")]
    UnfitFeature { error: Box<table::Error>, flags: &'static str },
    #[error("{0:?} is in both --numeric and --categorical; take it out of one")]
    NumericAndCategorical(String),
    #[error("{file}: it has no header, and the model finds columns such as {column:?} by name; add one")]
    NoHeader { file: String, column: String },
    #[error(
        "{file}: it has no header and {found} columns, which do not match the {trained} of the training table; \
         give those, with or without the target"
    )]
    HeaderlessWidth { file: String, found: usize, trained: usize },
    #[error(
        "{file}: it has too few columns to hold the target {target}; give all those of the training table"
    )]
    TargetLeftOut { file: String, target: String },
    #[error("{0}, or name the column in --numeric, --categorical or --ignore")]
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
    #[error(
        "{file}: row {row} is labelled a total and dwarfs the others, but is not their sum; \
         delete it, or if it is a true row, move it up"
    )]
    UnevenTotal { file: String, row: u64 },
    #[error(
        "{file}: row {row} has {cell:?} among numbers or dates, but is no sum of other rows; \
         delete the row, or correct or empty the cell"
    )]
    StrayLabel { file: String, row: u64, cell: String },
    #[error("{file}: it has rows that sum up others, such as a Total at its end; delete them")]
    LateTotal { file: String },
    #[error(
        "{file}: its column {column:?} fits both {one:?} and {other:?} of the model; give each under its own name"
    )]
    OneColumnForTwo { file: String, column: String, one: String, other: String },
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
    #[error(
        "{file} is not the same table on all ranks: {difference}; copy it again, or give each its own with {{rank}}"
    )]
    UnlikeCopies { file: String, difference: String },
    #[error("--{name} is {value}, but must be {allowed}")]
    Setting { name: &'static str, value: f64, allowed: &'static str },
    #[error(
        "the loss's derivatives are not finite; lower --learning-rate, and check where a custom loss is defined"
    )]
    Diverged,
    #[error(
        "{file}: row {row} has the target {value:?}, but --loss {loss} needs one {allowed}; correct it, or choose another loss"
    )]
    Domain { file: String, row: u64, value: f64, loss: &'static str, allowed: &'static str },
    #[error("{file}: row {row} has {found} in column {column:?}; give it {wanted}")]
    BadSide { file: String, row: u64, column: String, found: String, wanted: &'static str },
    #[error("{file}: every row has the weight 0; give some a higher one")]
    NoWeight { file: String },
    #[error("--loss-command {command:?}: {fault}")]
    Helper { command: String, fault: String },
    /// Options that do not fit each other, the table, or the model that is continued.
    #[error("{0}")]
    Plan(String),
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        match self {
            Self::Gpu(error) => error.is_bad_input(),
            Self::Diverged | Self::Helper { .. } => false,
            _ => true,
        }
    }
}
