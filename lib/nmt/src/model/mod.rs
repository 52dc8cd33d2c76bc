//! Marian's Transformer, with each backward pass written by hand beside its forward pass.
//!
//! A [`Transformer`] is only a plan: which tensor lies where, and what is done with it. The numbers are in
//! [`Weights`], which all threads share, and in each thread's [`Workspace`] and [`Gradient`].

mod architecture;
mod attention;
mod block;
mod feed_forward;
mod gradient;
mod layout;
mod linear;
mod output;
mod pass;
mod plan;
mod stack;
mod steps;
#[cfg(test)]
mod tests;
mod tokens;
mod weights;
mod workspace;

pub use architecture::{Architecture, are_steps};
pub use gradient::{BUCKET, Gradient, Receiver};
pub use layout::{ALIGNMENT, Layout};
pub use pass::Dropout;
pub use plan::Transformer;
pub use stack::SIDES;
pub use weights::Weights;
pub use workspace::{Frontier, Workspace};
