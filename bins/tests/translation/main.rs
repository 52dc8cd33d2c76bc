//! The translation tools as users run them: real binaries, in scratch folders.

mod bad_input;
mod corpus;
mod exporting;
mod files;
mod hub;
mod learning;
mod lengths;
mod marian_options;
mod opus;
mod oracles;
#[cfg(feature = "mpi")]
mod ranks;
mod resuming;
mod toy;
mod translating;
mod validating;
