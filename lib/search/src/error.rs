//! What can be wrong with a space, a point or a result.

use serde_json::Value;

pub(crate) const MAX_PARAMETERS: usize = 5_000;
pub(crate) const MAX_CHOICES: usize = 10_000;

/// Each message names the bad value and the cure. `allowed` is a parameter's values, as a config writes them.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("{0:?} is ambiguous; write 0.0..1 for a float, or 0,1 for two values")]
    Ambiguous(String),
    #[error(
        "cannot read {0:?}; write NAME=LOW..HIGH[:log][:STEP] or NAME=A,B,C, then any `default VALUE`, then any `if NAME=A,B`"
    )]
    Shorthand(String),
    #[error("cannot read {0:?}; write NAME=VALUE")]
    Setting(String),
    #[error(
        "cannot read {0:?}; write a name, one of <, <=, =, >= and >, and a number, as in 'latency_ms<20'"
    )]
    Comparison(String),
    #[error("the space has {0} parameters; give 1 to {MAX_PARAMETERS}")]
    ParameterCount(usize),
    #[error("parameter {name:?}: {flaw}")]
    Parameter { name: String, flaw: Flaw },
    #[error("the conditions of {0:?} go in a circle; remove one \"when\"")]
    Circle(String),
    #[error("the space has no parameter {name:?}; {advice}")]
    UnknownParameter { name: String, advice: String },
    #[error("{name:?} has no value; give one from {allowed}")]
    NoValue { name: String, allowed: String },
    #[error("{name:?} is {value}, outside {allowed}; correct it or widen the space")]
    Outside { name: String, value: Box<Value>, allowed: String },
    #[error("{0:?} would be dropped; keep every parameter, if need be with a single value")]
    Dropped(String),
    #[error("the metric {0:?} is not a finite number")]
    NotFinite(String),
    #[error("the study needs the metric {name:?}, which the result lacks; {advice}")]
    NoMetric { name: String, advice: String },
}

/// What is wrong with one parameter's definition.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Flaw {
    #[error("\"choices\" has {0} values; list 1 to {MAX_CHOICES}")]
    ChoiceCount(usize),
    #[error("the choice {0} is listed twice; remove one")]
    ListedTwice(Box<Value>),
    #[error("low ({low}) is above high ({high}); swap them")]
    Reversed { low: f64, high: f64 },
    #[error("a log scale cannot start at {0}; make low positive")]
    LogStart(f64),
    #[error("its default {value} is outside {allowed}; correct it or widen the values")]
    StrayDefault { value: Box<Value>, allowed: String },
    #[error("{{{0}}} already has a meaning in commands; rename it")]
    Reserved(String),
    #[error("\"when\" names {parent:?}, which is no parameter; {advice}")]
    UnknownParent { parent: String, advice: String },
    #[error("\"when\" cannot test the float {0:?}; make that categorical")]
    FloatParent(String),
    #[error("{parent:?} is never {wanted}; in \"when\", list values from {allowed}")]
    Never { parent: String, wanted: Box<Value>, allowed: String },
    /// Its name or its keys break this rule.
    #[error("{0}")]
    Breaks(&'static str),
}
