//! What every tool shares: exit codes, messages, output and help.

pub mod destination;
pub mod exit;
pub mod output;
pub mod threads;
pub mod usage;
