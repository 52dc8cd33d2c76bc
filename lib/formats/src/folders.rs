//! The user's own folders, as the XDG specification names them.

use std::env;
use std::path::PathBuf;

/// What a folder is for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Purpose {
    Config,
    Cache,
    State,
}

/// Muster's folder for `purpose`, which need not exist. `None` for a user without a home.
pub fn of_user(purpose: Purpose) -> Option<PathBuf> {
    let (variable, default) = match purpose {
        Purpose::Config => ("XDG_CONFIG_HOME", ".config"),
        Purpose::Cache => ("XDG_CACHE_HOME", ".cache"),
        Purpose::State => ("XDG_STATE_HOME", ".local/state"),
    };
    let named = env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(default)))?.join("muster"))
}
