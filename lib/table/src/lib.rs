//! Tables as columns of numbers, from delimited text, JSON lines, Parquet, a folder of parts, tensors or memory. A
//! file's content shows its format, and the same cells give the same values in all of them. Parquet needs the feature
//! `parquet`.
//!
//! Open a [`Source`], and say in a [`Request`] how each column is to be read. Then take it batch by batch in constant
//! memory, or load one rank's [`Share`] of it. Both give a [`Table`], or an [`Error`] that names the cell at fault.
//!
//! ```
//! use muster_table::{Kind, Options, Request, Source};
//!
//! let path = std::env::temp_dir().join(format!("flats-{}.csv", std::process::id()));
//! std::fs::write(&path, "Town;Rent\nBonn;1.250,50 €\nUlm;980,00 €\n")?;
//! let source = Source::open(&path, &Options::default())?;
//! let rent = Request { column: source.column("rent")?, kind: Kind::Number };
//! let table = source.batches(vec![rent]).next().unwrap()?;
//! assert_eq!(table.values(0), [1250.5, 980.0]);
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod amount;
mod cell;
mod cell_ends;
mod census;
mod column;
mod csv_matrix;
mod date;
mod dialect;
mod error;
mod fields;
mod format;
mod grid;
mod header;
mod input;
mod label;
mod limits;
mod listing;
mod matrix;
mod names;
mod objects;
#[cfg(feature = "parquet")]
mod parquet;
mod parse;
mod parts;
mod quotes;
mod records;
mod request;
mod run;
mod share;
mod source;
mod table;
mod text;

pub use amount::Unit;
pub use cell::{DecimalMark, is_missing, truth};
pub use census::Census;
pub use csv_matrix::csv_matrix;
pub use date::DateOrder;
pub use error::{Error, Problem};
pub use fields::Fields;
pub use format::Batches;
pub use grid::Declared;
pub use label::Label;
pub use limits::{MAX_FINITE, MAX_RECORD_BYTES};
pub use matrix::Values;
pub use objects::json_field;
pub use records::Crossing;
pub use request::{Heading, Kind, Options, Request};
pub use share::Share;
pub use source::Source;
pub use table::Table;
