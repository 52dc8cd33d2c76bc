//! The limits of a table.

pub use muster_tensor::MAX_COLUMNS;

/// How much of a file's start its format and dialect are judged from.
pub const HEAD_BYTES: usize = 1 << 20;
/// The longest record that is read, in bytes.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The largest size of a [`Kind::Finite`](crate::Kind::Finite) value, which leaves room to add and subtract them.
pub const MAX_FINITE: f64 = 1e300;
