//! The line to a MongoDB server: its options, its time limits, and its errors in words that hold no secret.
//!
//! The driver has no time limit on a request, so its asynchronous form is used, and timed here.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mongodb::error::ErrorKind;
use mongodb::options::{Acknowledgment, ClientOptions, ConnectionString, ReadPreference};
use mongodb::{Client, Database};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use super::url::{Adapted, adapt};
use crate::store::address::start_of_options;
use crate::{Error, Notify, Result};

const DATABASE: &str = "pot";
/// The driver's own default is 30 s, even when the connection is refused.
const CONNECTING: Duration = Duration::from_secs(3);
/// A request that takes this long is mentioned, and one that takes [`GIVING_UP`] has failed, unless the URL says otherwise.
const SLOW: Duration = Duration::from_secs(4);
const GIVING_UP: Duration = Duration::from_secs(30);
const UNAUTHORIZED: i32 = 13;

#[derive(Clone)]
pub(super) struct Server {
    /// Never shut down: the driver's objects start tasks when they are dropped.
    runtime: &'static Runtime,
    place: Arc<str>,
    notify: Notify,
    limit: Duration,
}

fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: std::sync::OnceLock<io::Result<Runtime>> = std::sync::OnceLock::new();
    let started = RUNTIME.get_or_init(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
    started.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

/// What is wrong with a URL whose displayed form is `place`.
fn fault_apart_from_secrets(place: &str) -> String {
    let adapted = adapt(place, start_of_options(place)).map_or(place.to_owned(), |adapted| adapted.url);
    match ConnectionString::parse(adapted).map_err(|error| *error.kind) {
        Err(ErrorKind::InvalidArgument { message, .. }) if !message.contains("password") => message,
        _ => "percent-encode any of : / ? # [ ] @ % in the password".to_owned(),
    }
}

impl Server {
    /// The database is `pot`, unless the URL names one other than `admin`, which is where users log in.
    pub(super) fn open(
        url: &str,
        place: String,
        has_secret: bool,
        notify: Notify,
    ) -> Result<(Self, Database)> {
        let runtime = runtime().map_err(Error::at_path(place.as_ref()))?;
        let refuse = |reason: &str| Error::BadUrl { store: place.clone(), reason: reason.to_owned() };
        let Adapted { url, timeout } = adapt(url, start_of_options(url)).map_err(refuse)?;
        let server =
            Self { runtime, place: place.as_str().into(), notify, limit: timeout.unwrap_or(GIVING_UP) };
        let client = server.wait_for(async {
            let mut options = ClientOptions::parse(url).await?;
            options.server_selection_timeout.get_or_insert(CONNECTING);
            options.connect_timeout.get_or_insert(CONNECTING);
            options.app_name.get_or_insert("muster".to_owned());
            // An echo promises that a result survives a crash or a failover, and a decision needs the latest record.
            let concern = options.write_concern.get_or_insert_default();
            concern.w = Some(Acknowledgment::Majority);
            concern.journal = Some(true);
            options.selection_criteria = Some(ReadPreference::Primary.into());
            Client::with_options(options)
        });
        let client =
            client.unwrap_or_else(|error| Err(error.into())).map_err(|error| match &*error.kind {
                // The driver quotes what it could not read, which may be part of the password.
                ErrorKind::InvalidArgument { .. } if has_secret => refuse(&fault_apart_from_secrets(&place)),
                ErrorKind::InvalidArgument { message, .. } => refuse(message),
                _ => server.failure(&error),
            })?;
        let named = client.default_database().filter(|database| database.name() != "admin");
        Ok((server, named.unwrap_or_else(|| client.database(DATABASE))))
    }

    pub(super) fn wait_for<T>(&self, request: impl Future<Output = T>) -> io::Result<T> {
        self.runtime.block_on(async {
            let mut request = Box::pin(request);
            match timeout(SLOW.min(self.limit), &mut request).await {
                Err(_) if self.limit > SLOW => {}
                outcome => return Ok(outcome?),
            }
            (self.notify)(&format!("{} has not answered for {SLOW:?}; still waiting", self.place));
            Ok(timeout(self.limit - SLOW, request).await?)
        })
    }

    pub(super) fn ask<T>(&self, request: impl Future<Output = mongodb::error::Result<T>>) -> Result<T> {
        self.wait_for(request).unwrap_or_else(|error| Err(error.into())).map_err(|error| self.failure(&error))
    }

    pub(super) fn failure(&self, error: &mongodb::error::Error) -> Error {
        const LOG_IN: &str = "put the URL with its user and password in MUSTER_STORE, for every stage";
        const REACH: &str = "check the address, that mongod is running, and any TLS options";
        let (reason, cure) = match &*error.kind {
            ErrorKind::Authentication { message, .. } => (message.clone(), LOG_IN),
            ErrorKind::Command(refusal) if refusal.code == UNAUTHORIZED => (refusal.message.clone(), LOG_IN),
            // The message describes the whole topology; the cause is the part that helps.
            ErrorKind::ServerSelection { message, .. } => {
                let cause = message.split_once("Kind: ").and_then(|(_, rest)| rest.split(", labels").next());
                (format!("cannot reach the server ({})", cause.unwrap_or("no answer")), REACH)
            }
            other => (other.to_string(), REACH),
        };
        Error::Store { place: self.place.to_string(), reason, cure, may_pass: cure != LOG_IN }
    }
}
