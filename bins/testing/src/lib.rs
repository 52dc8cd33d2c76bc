//! What the tests of the tools share.

pub mod scratch;
pub mod server;
pub mod shell;
