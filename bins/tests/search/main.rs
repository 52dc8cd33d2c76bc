//! The search tools as users run them: real binaries and real servers, in scratch folders.
//!
//! `scripts/test` leaves out by name the tests whose needs a machine lacks: `mongo`, `own_mongod`, `chromium`,
//! `faketime` and `namespace`. Without that, they fail there.

/// Runs each function, which takes a [`lab::Lab`], once on each kind of store.
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {
        mod directory {
            $(#[test]
            fn $name() {
                super::$name(&crate::lab::Lab::new());
            })+
        }
        mod mongo {
            $(#[test]
            fn $name() {
                super::$name(&crate::lab::Lab::on_mongo());
            })+
        }
    };
}

mod bad_input;
mod commands;
mod damage;
mod exchange;
mod extending;
mod faults;
mod full_disk;
mod goals;
mod hints;
mod lab;
mod latency;
mod libraries;
mod life_cycle;
mod limits;
mod load_methods;
mod multinode;
mod pruning;
mod reading;
mod report;
mod servers;
mod signals;
mod stores;
mod users_stages;
