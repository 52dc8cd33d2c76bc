//! Joining and leaving a job.

#[cfg(feature = "mpi")]
use crate::mpi::Mpi;
use crate::{Collective, Error, Launcher, Solo, Traffic};

/// This process's membership of a job. It ends with [`World::leave`] or [`World::fail`].
pub struct World(Engine);

enum Engine {
    Solo,
    #[cfg(feature = "mpi")]
    Mpi(Box<Mpi>),
}

impl World {
    /// Joins the launcher's job. Without a launcher MPI is not started, which saves a third of a second.
    pub fn join(launcher: Option<Launcher>) -> Result<Self, Error> {
        match launcher {
            None => Ok(Self(Engine::Solo)),
            #[cfg(feature = "mpi")]
            Some(launcher) => Ok(Self(Engine::Mpi(Mpi::start(launcher)?.into()))),
            #[cfg(not(feature = "mpi"))]
            Some(launcher) => Err(Error::BuiltWithoutMpi(launcher)),
        }
    }

    /// The link to the other ranks.
    pub fn collective(&self) -> &dyn Collective {
        match &self.0 {
            Engine::Solo => &Solo,
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => &**mpi,
        }
    }

    /// How many ranks share this host, this one included.
    pub fn ranks_on_host(&self) -> usize {
        match &self.0 {
            Engine::Solo => 1,
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => mpi.ranks_on_host,
        }
    }

    /// This rank's number among those of its host.
    pub fn rank_on_host(&self) -> usize {
        match &self.0 {
            Engine::Solo => 0,
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => mpi.rank_on_host,
        }
    }

    /// This rank's traffic so far.
    pub fn traffic(&self) -> Traffic {
        match &self.0 {
            Engine::Solo => Traffic::default(),
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => mpi.traffic.get(),
        }
    }

    /// Ends a job that all ranks have finished.
    pub fn leave(self) {
        match self.0 {
            Engine::Solo => {}
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => mpi.finalize(),
        }
    }

    /// Ends a job that this rank cannot go on with, whatever the others are doing.
    ///
    /// However many ranks fail, one calls `explain`. Under MPI all ranks then end with `exit_code`, so this
    /// returns only to a process that runs alone.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn fail(self, exit_code: i32, explain: impl FnOnce()) {
        match self.0 {
            Engine::Solo => explain(),
            #[cfg(feature = "mpi")]
            Engine::Mpi(mpi) => mpi.abort(exit_code, explain),
        }
    }
}
