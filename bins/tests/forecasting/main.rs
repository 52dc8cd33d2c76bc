//! Forecasts of series as users make them: real binaries, in scratch folders.

mod accuracy;
mod bad_input;
mod lines;
mod sameness;
mod scratch;
mod steps;
