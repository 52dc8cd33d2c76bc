//! What the tools share for models of series: opening one, and the library's messages in terms of flags.

use std::path::Path;

use muster_cli::exit::Failure;
use muster_forecast::{Error, Forecaster};

use crate::boosting;

/// Opens the file of a model of series.
pub fn read_forecaster(path: &Path) -> Result<Forecaster, Failure> {
    Forecaster::open(path).map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))
}

/// An error of the library, with the flags that cure it.
pub fn failure(error: Error) -> Failure {
    if let Error::Boost(error) = error {
        return boosting::failure(error);
    }
    let failure = Failure::from(error);
    let with_flag = |message, name| boosting::with_flags(message, Some(name));
    Failure {
        message: ["series", "known", "future", "horizon", "season"]
            .into_iter()
            .fold(failure.message, with_flag),
        ..failure
    }
}
