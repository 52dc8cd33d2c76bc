//! A store's address: a folder, or a MongoDB URL whose password must not travel.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::directory::{self, DirectoryStore};
use super::{Notify, Store};
use crate::{Error, Result};

/// Where a store is. It displays without secrets.
#[derive(Clone, PartialEq, Eq)]
pub enum Address {
    /// An absolute path.
    Directory(PathBuf),
    /// A whole connection string.
    Mongo(String),
}

/// The place of the question mark before the options. A password that was not percent-encoded may hold one too, so
/// it must start a `?KEY=`.
pub(super) fn start_of_options(url: &str) -> Option<usize> {
    let is_key = |text: &str| text.chars().all(|letter| letter.is_ascii_alphabetic());
    let starts_options = |at: &usize| url[at + 1..].split_once('=').is_some_and(|(key, _)| is_key(key));
    url.match_indices('?').map(|(at, _)| at).rfind(starts_options)
}

/// `url` without its password, and without the options that hold secrets.
fn redacted(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("mongodb", url));
    let (authority, options) = start_of_options(rest).map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
    // A password that was not percent-encoded must stay hidden too, so the login ends at the last `@`.
    let (user, hosts) = match authority.rsplit_once('@') {
        Some((login, hosts)) => (format!("{}@", login.split(':').next().unwrap_or_default()), hosts),
        None => (String::new(), authority),
    };
    let is_secret = |option: &str| {
        let key = option.split('=').next().unwrap_or_default().to_lowercase();
        key.contains("password") || key == "authmechanismproperties"
    };
    let options: Vec<&str> =
        options.split('&').filter(|option| !option.is_empty() && !is_secret(option)).collect();
    format!("{scheme}://{user}{hosts}{}{}", if options.is_empty() { "" } else { "?" }, options.join("&"))
}

impl Address {
    /// Reads a path or a `mongodb://` URL.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |store: String, fault| Err(Error::BadAddress { store, fault });
        match (text.split_once("://"), std::path::absolute(text)) {
            (Some(("mongodb" | "mongodb+srv", _)), _) => Ok(Self::Mongo(text.to_owned())),
            (Some((scheme, _)), _) if !scheme.contains('/') => {
                refuse(format!("{scheme}://"), "is no kind of store")
            }
            (_, Ok(path)) if path.exists() && !path.is_dir() => refuse(text.to_owned(), "is a file"),
            (_, Ok(path)) => Ok(Self::Directory(path)),
            (_, Err(_)) => {
                refuse(format!("{text:?}"), "is empty, or lies under a working folder that is gone")
            }
        }
    }

    /// The address that a trial line names, with the secrets of `own` if that is the same store.
    pub(crate) fn from_line(named: &str, own: Option<&str>) -> Result<Self> {
        match own.map(Self::parse) {
            Some(Ok(own)) if own.to_string() == named => Ok(own),
            _ => Self::parse(named),
        }
    }

    /// Whether it holds something that its displayed form leaves out.
    pub fn has_secret(&self) -> bool {
        matches!(self, Self::Mongo(url) if redacted(url) != url.trim_end_matches('&'))
    }

    /// Whether `path` is a record, a lease or another of the store's own files.
    pub fn keeps(&self, path: &Path) -> bool {
        matches!(self, Self::Directory(root) if directory::keeps(root, path))
    }

    /// Opens the store without changing it.
    pub fn open(&self, notify: Notify) -> Result<Arc<dyn Store>> {
        match (self, notify) {
            (Self::Directory(root), _) => Ok(Arc::new(DirectoryStore::new(root.clone()))),
            #[cfg(feature = "mongodb")]
            (Self::Mongo(url), notify) => Ok(Arc::new(super::mongo::MongoStore::open(
                url,
                self.to_string(),
                self.has_secret(),
                notify,
            )?)),
            #[cfg(not(feature = "mongodb"))]
            (Self::Mongo(_), _) => Err(Error::NoDriver(self.to_string())),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(root) => write!(out, "{}", root.display()),
            Self::Mongo(url) => out.write_str(&redacted(url)),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_displayed() {
        for (url, shown) in [
            ("mongodb://localhost:27017", "mongodb://localhost:27017"),
            ("mongodb://ann:secret@localhost/?tls=true", "mongodb://ann@localhost/?tls=true"),
            ("mongodb://ann:se@c/r?e:t@localhost", "mongodb://ann@localhost"),
            (
                "mongodb://localhost/?tlsCertificateKeyFilePassword=se@cret&tls=true",
                "mongodb://localhost/?tls=true",
            ),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!((address.to_string().as_str(), address.has_secret()), (shown, url != shown));
        }
    }

    #[test]
    fn a_password_goes_only_to_its_own_server() {
        let own = Some("mongodb://ann:secret@localhost:1");
        assert!(Address::from_line("mongodb://ann@localhost:1", own).unwrap().has_secret());
        assert!(!Address::from_line("mongodb://ann@localhost:2", own).unwrap().has_secret());
    }
}
