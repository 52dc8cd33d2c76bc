//! Parallel text: reading it, indexing it once as ids, and drawing batches from the index.

mod batches;
mod census;
mod index;
mod indexing;
mod intake;
mod order;
mod pairs;
mod stored;

pub use batches::{Batch, BatchSize, Batching, Place, Share};
pub use census::Census;
pub use index::Index;
pub use intake::{Admitted, Intake, LengthLimit};
pub use pairs::{Corpus, LONGEST_SENTENCE, LONGEST_USUAL_SENTENCE, Pairs, check_length};
pub use stored::Identity;
