//! Why series cannot be read, learnt or forecast.

/// Why series cannot be read, learnt or forecast.
///
/// As in `muster-boost`, a message ends with its cure, and has a setting's name in backticks. A `series` is its key in words.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Boost(#[from] muster_boost::Error),
    #[error("`{name}` is {value}, but must be from 1 to {most}")]
    Setting { name: &'static str, value: usize, most: usize },
    #[error(
        "column {0:?} is named for two purposes; keep it in one of `target`, `time`, `series`, `known` and `ignore`"
    )]
    TwoRoles(String),
    #[error(
        "{file}: column {column:?} holds times of day or durations, which name no day; give `time` dates or integers"
    )]
    NoTimes { file: String, column: String },
    #[error("{file}: a row of {series} has nothing in column {column:?}; fill that in, or delete the row")]
    EmptyCell { file: String, series: String, column: String },
    #[error("{file}: no row has a value for {target:?}; give at least one")]
    NoValues { file: String, target: String },
    #[error("{file}: {series} has no value for {target:?} to go on from; give it one, or delete its rows")]
    NoHistory { file: String, series: String, target: String },
    #[error(
        "{file}: no series has two times, so there is no step between them; give more rows, or check `series`"
    )]
    NoStep { file: String },
    #[error(
        "{file}: {series} has two rows for {time}; add them up, or name in `series` the column that tells them apart"
    )]
    TwoRows { file: String, series: String, time: String },
    #[error(
        "{file}: {one} and {other} differ only in letter case or in hidden characters, and share no time; spell them alike, or rename one if they are two"
    )]
    TwoSpellings { file: String, one: String, other: String },
    #[error(
        "{file}: {series} has a row for {time}, but the others are {step} apart; correct its time, or sum the rows by step"
    )]
    Irregular { file: String, series: String, time: String, step: String },
    #[error(
        "{file}: {series} has a row for {time}, which is {steps} steps from the other times; correct it, or delete the row"
    )]
    StrayTime { file: String, series: String, time: String, steps: i64 },
    #[error(
        "{file}: its series span {cells} steps in all, and the limit for one rank is {most}; sum them by a longer step, or use more ranks"
    )]
    TooLong { file: String, cells: u64, most: u64 },
    #[error(
        "{file}: column {column:?} changes within {series}, but must stay the same to be summed by or to describe it; correct it"
    )]
    NotStatic { file: String, series: String, column: String },
    #[error(
        "the model needs {column:?} for each step ahead; give `future` a table with the series, the time and that column"
    )]
    NoFuture { column: String },
    #[error(
        "{file}: {series} has no {column:?} for {time}, which the model needs for each step ahead; add it"
    )]
    UnknownAhead { file: String, series: String, time: String, column: String },
    #[error("the model has no column that is known ahead; leave out `future`, or train it with `known`")]
    NothingKnown,
    #[error(
        "the model was trained for {trained} steps, and `horizon` is {asked}; ask for fewer, or train it for more"
    )]
    BeyondHorizon { trained: usize, asked: usize },
    #[error(
        "{file}: its times are too few to score a forecast on; give the history, and the latest rows after it"
    )]
    NothingToScore { file: String },
    #[error(
        "the new model forecasts {new}, and the old one {old}; check its training table, or move the old one away"
    )]
    Incomparable { new: String, old: String },
}

impl From<muster_table::Error> for Error {
    fn from(error: muster_table::Error) -> Self {
        Self::Boost(error.into())
    }
}

impl muster_formats::Fault for Error {
    fn is_bad_input(&self) -> bool {
        if let Self::Boost(error) = self { error.is_bad_input() } else { true }
    }
}
