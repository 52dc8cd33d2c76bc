//! The boosting tools as users run them: real binaries, in scratch folders.

mod bad_input;
mod calibrating;
mod cells;
mod choosing;
mod classes;
mod columns;
mod covering;
mod dates;
mod deriving;
mod drawn;
mod drifting;
mod explaining;
mod fitting;
mod formats;
mod gating;
mod headerless;
mod huge;
mod identifiers;
mod inspecting;
mod launching;
mod layouts;
mod library;
mod losses;
mod parts;
mod predicting;
#[cfg(feature = "mpi")]
mod ranks;
mod sameness;
mod scratch;
mod serving;
#[cfg(feature = "mpi")]
mod shared_tables;
mod stopping;
mod streaming;
mod tables;
mod totals;
mod units;
