//! Sums and exchanges among the ranks of a job.
//!
//! A trainer is written against [`Collective`]. [`World`] gives the one of this process: over MPI if a [`Launcher`] has
//! started it, and else [`Solo`]. Sums of integers do not depend on the order of the terms, which lets a result be the
//! same at any rank count. Sums of floats agree only to rounding.
//!
//! ```
//! use muster_collective::{Launcher, Reduction, World};
//!
//! let world = World::join(Launcher::detect())?;
//! let ranks = world.collective();
//! let own_share = (1..=100).skip(ranks.rank()).step_by(ranks.size()).sum();
//! assert_eq!(ranks.reduce(Reduction::Sum, own_share), 5050);
//! world.leave();
//! # Ok::<(), muster_collective::Error>(())
//! ```

mod collective;
mod cores;
mod error;
mod flavour;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod numbers;
mod solo;
mod world;

pub use collective::{Collective, Floats, Outbox, Reduction, Traffic};
pub use cores::Cores;
pub use error::Error;
pub use flavour::{Family, Flavour};
pub use launcher::Launcher;
pub use numbers::Operation;
pub use solo::Solo;
pub use world::World;
