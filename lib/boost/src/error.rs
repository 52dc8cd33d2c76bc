//! Why a model cannot be trained or applied.

use muster_table as table;

/// Why a model cannot be trained or applied.
///
/// A message ends with its cure. It puts the setting to change in backticks, as `ignore` for that field of
/// [`Columns`](crate::Columns), so that a caller can give it the name that its own users know.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Table(#[from] table::Error),
    #[error(transparent)]
    Gpu(#[from] muster_gpu::Error),
    /// From an [`Observer`](crate::Observer).
    #[error(transparent)]
    Checkpoint(std::io::Error),
    /// By [`Action::Stop`](crate::Action::Stop). The same training resumes from the checkpoint that was saved.
    #[error("stopped after {trees} trees")]
    Stopped { trees: usize },

    #[error("{error}, or name the column in {fields}")]
    UnfitFeature { error: Box<table::Error>, fields: &'static str },
    #[error("{0:?} is in both `numeric` and `categorical`; take it out of one")]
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
    #[error("{file}: name the column to forecast with `target`; {advice}")]
    NoTarget { file: String, advice: String },
    #[error(
        "{0:?} is the target, and so no feature; take it out of `ignore` and `categorical`, and for classes give `loss` classes"
    )]
    TargetAsFeature(String),
    #[error("{file}: no column is left to learn from; give at least one beside the target")]
    NoFeatures { file: String },
    #[error("{file}: every row has the class {class:?} in {target:?}; give rows of another class too")]
    OneClass { file: String, target: String, class: String },
    #[error(
        "{file}: {target:?} has {count} different values, and a model at most {} classes; \
         merge the rare ones, or name a column of amounts as `target`",
        crate::data::MOST_CLASSES
    )]
    TooManyClasses { file: String, target: String, count: u64 },
    #[error(
        "{file}: {target:?} has the class {class:?}, which training lacked; leave out its rows, or correct them: {advice}"
    )]
    UnknownClass { file: String, target: String, class: String, advice: String },
    #[error("a table changed while it was read; let its writer finish first")]
    ChangedWhileRead,
    #[error("{file}: it has no rows; give at least one")]
    NoRows { file: String },
    #[error("{file}: no row has a value for {target:?}; give at least one")]
    NoLabelledRows { file: String, target: String },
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
    #[error("{file}: row {row} has {} in column {column:?}; give it {wanted}", shown(*.value))]
    BadCell { file: String, row: u64, column: String, value: f64, wanted: &'static str },
    #[error("{file}: every weight is 0; give some row a higher one")]
    NoWeight { file: String },
    #[error("{file}: row {row} has no weight; give each row a weight of 0 or more")]
    MissingWeight { file: String, row: u64 },
    #[error("{file}: row {row} has the weight {weight}; give each row a weight of 0 or more")]
    NegativeWeight { file: String, row: u64, weight: f64 },
    #[error(
        "{file}: row {row} has the target {target}, but the model forecasts a chance; give targets from 0 to 1"
    )]
    NotAChance { file: String, row: u64, target: f64 },

    #[error(
        "the model holds no summary of its training table, as an earlier release wrote it; train it again to test for drift"
    )]
    NoProfile,
    #[error(
        "the model has trees of format 1, which do not record where their training rows went; train it again to explain it"
    )]
    NoLeafRows,
    #[error(
        "the new model forecasts {new}, and the old one {old}; check its training table, or move the old one away"
    )]
    Incomparable { new: String, old: String },

    #[error("`{name}` is {value}, but must be {allowed}")]
    Setting { name: &'static str, value: f64, allowed: &'static str },
    #[error(
        "{file} was loaded without the columns of this plan's loss or initial model; load it with Plan::load"
    )]
    LoadedForAnotherPlan { file: String },
    #[error("`monotone_constraints`: there is no feature {name:?}; {advice}")]
    UnknownFeature { name: String, advice: String },
    #[error(
        "`monotone_constraints`: there are {given} directions for {features} features; give one each, or write NAME=1"
    )]
    DirectionCount { given: usize, features: usize },
    #[error("{0:?} holds words or categories, which have no order; take it out of `monotone_constraints`")]
    MonotoneCategories(String),
    #[error("more than two classes have no mean to rise or fall; leave out `monotone_constraints`")]
    MonotoneClasses,
    #[error("{target:?} was read as {}, which this `loss` does not fit; leave that out", classes_or_amounts(*.classes))]
    LossForClasses { target: String, classes: usize },
    #[error("`optimize_distribution` needs rows to judge by; add `validation` or `time`")]
    NothingToJudgeBy,
    #[error(
        "{file}: row {row} is not later than all training rows, as `time` demands; \
         give later rows, or leave `validation` out"
    )]
    ValidationNotLater { file: String, row: u64 },
    #[error(
        "all rows have the same `time`, so none is later than another; name another column, or leave `time` out"
    )]
    OneTime,
    #[error(
        "all rows have the same {0:?}, so no other group can judge the trees; name another column, or leave `related` out"
    )]
    OneGroup(String),
    #[error("no group of `related` has rows that are later than another's; leave out `time` or `related`")]
    NoLaterGroup,
    #[error("`init_model` forecasts {trained:?}, and not {given:?}; leave out `target` or `init_model`")]
    InitialTarget { trained: String, given: String },
    #[error("`init_model` has the loss {0}, whose trees add up on another scale; give the same `loss`")]
    InitialLink(String),
    #[error("the trees of `init_model` break `monotone_constraints`; train afresh with the constraints")]
    InitialNotMonotone,

    #[error(
        "the loss's derivatives are not finite; lower `learning_rate`, and check where a custom loss is defined"
    )]
    Diverged,
    #[error(
        "{file}: row {row} has the target {value:?}, but `loss` {loss} needs one {allowed}; correct it, or choose another loss"
    )]
    Domain { file: String, row: u64, value: f64, loss: &'static str, allowed: &'static str },
    #[error(
        "the `loss` formula is not finite for some row at the first prediction; \
         look for a division by 0, or a log or a root of a negative number"
    )]
    UndefinedFormula,
    #[error("`Objective::Command` {command:?}: {fault}")]
    LossCommand { command: String, fault: String },
}

fn classes_or_amounts(classes: usize) -> String {
    if classes == 0 { "amounts".to_owned() } else { format!("{classes} classes") }
}

fn shown(value: f64) -> String {
    if value.is_nan() { "nothing".to_owned() } else { format!("{value:?}") }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        match self {
            Self::Gpu(error) => error.is_bad_input(),
            Self::Checkpoint(_) | Self::Stopped { .. } | Self::Diverged | Self::LossCommand { .. } => false,
            _ => true,
        }
    }
}
