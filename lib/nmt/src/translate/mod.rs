//! From text to its translations or scores.

mod answers;
mod input;
mod key;
mod output;
mod translator;

pub use answers::Task;
pub use translator::{TextFiles, Translator};
