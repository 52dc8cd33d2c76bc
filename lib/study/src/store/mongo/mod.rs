//! A store in MongoDB. It needs only a standalone server: every write is to one document, and `_id` is the one index.
//!
//! | Collection | `_id` | Holds |
//! |---|---|---|
//! | `muster.studies` | `STUDY` | nothing else |
//! | `muster.log` | `STUDY/POSITION` | `position`, `record` |
//! | `muster.leases` | `STUDY/LEASE` | `until`, by the server's clock |
//! | `muster.files`, `muster.chunks` (GridFS) | `STUDY/NAME/TIME-TOKEN` | the summary and uploads |

mod server;
mod url;

use std::io::{self, Read, Write};
use std::time::Duration;

use futures_util::{AsyncReadExt, AsyncWriteExt, TryStreamExt};
use mongodb::bson::{Bson, Document, doc};
use mongodb::error::{ErrorKind, WriteFailure};
use mongodb::gridfs::{GridFsBucket, GridFsDownloadStream, GridFsUploadStream};
use mongodb::options::GridFsBucketOptions;
use mongodb::{Collection, Database};

use self::server::Server;
use super::{ABANDONED_AFTER, Fill, Health, PAGE, Store, WIDEST_GAP};
use crate::{Error, Notify, Result};

const DUPLICATE_KEY: i32 = 11000;
/// What a document's limit leaves beside its id.
const MAX_RECORD_BYTES: usize = (16 << 20) - 1024;
/// Fewer and larger chunks than GridFS's 255 kB, since each one waits for the journal.
const CHUNK_BYTES: u32 = 4 << 20;

/// Studies as documents in one database.
pub struct MongoStore {
    server: Server,
    database: Database,
    bucket: GridFsBucket,
}

/// The ids that start with `prefix/`. Names hold no slash, and `0` is the next character.
fn under(prefix: &str) -> Document {
    doc! {"$gt": format!("{prefix}/"), "$lt": format!("{prefix}0")}
}

fn record_id(study: &str, position: u64) -> String {
    format!("{study}/{position:012}")
}

/// The part of an id at `index`, between slashes.
fn id_part(id: &str, index: usize) -> String {
    id.split('/').nth(index).unwrap_or_default().to_owned()
}

impl MongoStore {
    /// Reads the URL, which messages call `place`. The server is first contacted by the first operation.
    pub fn open(url: &str, place: String, has_secret: bool, notify: Notify) -> Result<Self> {
        let (server, database) = Server::open(url, place, has_secret, notify)?;
        let options =
            GridFsBucketOptions::builder().bucket_name("muster".to_owned()).chunk_size_bytes(CHUNK_BYTES);
        Ok(Self { server, bucket: database.gridfs_bucket(options.build()), database })
    }

    fn collection(&self, name: &str) -> Collection<Document> {
        self.database.collection(&format!("muster.{name}"))
    }

    /// The text ids of the matching documents, in order.
    fn ids(&self, collection: &str, filter: Document) -> Result<Vec<String>> {
        let found: Vec<Document> = self.server.ask(async {
            let ids = self.collection(collection);
            ids.find(filter).projection(doc! {"_id": 1}).sort(doc! {"_id": 1}).await?.try_collect().await
        })?;
        Ok(found.iter().filter_map(|document| Some(document.get_str("_id").ok()?.to_owned())).collect())
    }

    fn delete(&self, collection: &str, filter: Document) -> Result<()> {
        self.server.ask(async { self.collection(collection).delete_many(filter).await }).map(drop)
    }

    /// Deletes the files whose ids match `ids`. A file goes before its chunks, so none is ever listed half.
    fn delete_files(&self, ids: Document) -> Result<()> {
        for id in self.ids("files", doc! {"_id": ids})? {
            self.delete("files", doc! {"_id": &id})?;
            self.delete("chunks", doc! {"files_id": &id})?;
        }
        Ok(())
    }
}

impl Store for MongoStore {
    fn studies(&self) -> Result<Vec<String>> {
        // Names become folders on the nodes, so one that we did not make is passed over.
        let names = self.ids("studies", doc! {})?.into_iter();
        Ok(names.filter(|name| !name.contains('/') && !name.starts_with('.')).collect())
    }

    fn examine(&self) -> Result<Health> {
        // No study's name starts with a dot.
        let (claims, claim) =
            (self.collection("leases"), doc! {"_id": format!(".doctor/{}", crate::token())});
        let second = self.server.ask(async {
            claims.insert_one(&claim).await?;
            let second = claims.insert_one(&claim).await;
            claims.delete_many(claim.clone()).await.map(|_| second)
        })?;
        let sizes = self.server.ask(async { self.database.run_command(doc! {"dbStats": 1}).await }).ok();
        let size = |name| sizes.as_ref()?.get_f64(name).ok();
        let free = size("fsTotalSize").zip(size("fsUsedSize")).map(|(total, used)| (total - used) as u64);
        Ok(Health { is_exclusive: second.is_err(), free_bytes: free, now: self.now(".doctor")? })
    }

    fn append(&self, study: &str, position: u64, record: &str) -> Result<bool> {
        if record.len() > MAX_RECORD_BYTES {
            let fault = "would pass the 16 MiB that a MongoDB document holds; shorten the line or the config";
            return Err(Error::Misfit { subject: "a record", fault });
        }
        let (log, id) = (self.collection("log"), record_id(study, position));
        self.server.ask(async {
            if position == 0 {
                self.collection("studies").replace_one(doc! {"_id": study}, doc! {}).upsert(true).await?;
            }
            match log.insert_one(doc! {"_id": &id, "position": position as i64, "record": record}).await {
                Ok(_) => Ok(true),
                Err(error) if matches!(&*error.kind, ErrorKind::Write(WriteFailure::WriteError(e)) if e.code == DUPLICATE_KEY) => {
                    // It may be our own, from a try whose reply was lost. Then a write to it waits for the journal.
                    let own = doc! {"_id": &id, "record": record};
                    Ok(log.find_one(own.clone()).await?.is_some()
                        && log.update_one(own, doc! {"$inc": {"retries": 1}}).await?.matched_count == 1)
                }
                Err(error) => Err(error),
            }
        })
    }

    fn read(&self, study: &str, start: u64) -> Result<Vec<Vec<u8>>> {
        let filter = doc! {"_id": {"$gte": record_id(study, start), "$lt": format!("{study}0")}, "position": {"$type": "long"}};
        loop {
            let page: Vec<Document> = self.server.ask(async {
                let log = self.collection("log");
                let query = log.find(filter.clone()).sort(doc! {"_id": 1});
                query.limit(PAGE as i64).batch_size(PAGE as u32).await?.try_collect().await
            })?;
            let position = |document: &Document| document.get_i64("position").unwrap_or_default() as u64;
            let unbroken = (start..).zip(&page).take_while(|(at, found)| position(found) == *at).count();
            let gap = start + unbroken as u64;
            match page.get(unbroken).map(position).filter(|next| (gap..gap + WIDEST_GAP).contains(next)) {
                // Empty records fill the gap, so that no writer puts one where readers have passed.
                Some(next) => {
                    (gap..next).try_for_each(|missing| self.append(study, missing, "").map(drop))?
                }
                None => {
                    let record = |found: &Document| found.get_str("record").unwrap_or_default().into();
                    return Ok(page[..unbroken].iter().map(record).collect());
                }
            }
        }
    }

    fn locate(&self, study: &str, position: u64) -> String {
        format!("the document {:?} of {}", record_id(study, position), self.collection("log").namespace())
    }

    fn now(&self, _study: &str) -> Result<f64> {
        self.server.ask(async {
            let reply = self.database.run_command(doc! {"hello": 1}).await?;
            Ok(reply.get_datetime("localTime").map_err(io::Error::other)?.timestamp_millis() as f64 / 1e3)
        })
    }

    fn renew(&self, study: &str, lease: &str, duration: Duration) -> Result<()> {
        let renewal = vec![doc! {"$set": {"until": {"$add": ["$$NOW", duration.as_millis() as i64]}}}];
        let id = doc! {"_id": format!("{study}/{lease}")};
        self.server
            .ask(async { self.collection("leases").update_one(id, renewal).upsert(true).await })
            .map(drop)
    }

    fn release(&self, study: &str, lease: &str) -> Result<()> {
        self.delete("leases", doc! {"_id": format!("{study}/{lease}")})
    }

    fn live_leases(&self, study: &str) -> Result<Vec<String>> {
        let ids = self.ids("leases", doc! {"_id": under(study), "$expr": {"$gt": ["$until", "$$NOW"]}})?;
        Ok(ids.iter().map(|id| id_part(id, 1)).collect())
    }

    fn write_file(&self, study: &str, name: &str, fill: Fill<'_>) -> Result<()> {
        let path = format!("{study}/{name}");
        let id = format!("{path}/{:016.3}-{}", self.now(study)?, crate::token());
        let stream =
            self.server.ask(async { self.bucket.open_upload_stream(&path).id(Bson::from(&id)).await })?;
        let mut upload = Upload { server: self.server.clone(), stream: Some(stream) };
        if let Err(error) = fill(&mut upload).and_then(|()| upload.close()) {
            let _ = self
                .delete("files", doc! {"_id": &id})
                .and_then(|()| self.delete("chunks", doc! {"files_id": &id}));
            return Err(self.server.failure(&error.into()));
        }
        self.delete_files(doc! {"$gt": format!("{path}/"), "$lt": id})
    }

    fn read_file(&self, study: &str, name: &str) -> Result<Option<Box<dyn Read>>> {
        let Some(latest) = self.ids("files", doc! {"_id": under(&format!("{study}/{name}"))})?.pop() else {
            return Ok(None);
        };
        let stream = self.server.ask(async { self.bucket.open_download_stream(latest.into()).await })?;
        Ok(Some(Box::new(Download { server: self.server.clone(), stream })))
    }

    fn files(&self, study: &str) -> Result<Vec<String>> {
        let mut names: Vec<String> =
            self.ids("files", doc! {"_id": under(study)})?.iter().map(|id| id_part(id, 1)).collect();
        names.dedup();
        Ok(names)
    }

    fn remove_file(&self, study: &str, name: &str) -> Result<()> {
        self.delete_files(under(&format!("{study}/{name}")))
    }

    fn sweep(&self, study: &str) -> Result<()> {
        self.delete("leases", doc! {"_id": under(study), "$expr": {"$lt": ["$until", "$$NOW"]}})?;
        let (now, whole) = (self.now(study)?, self.ids("files", doc! {"_id": under(study)})?);
        let begun = self.server.ask(async {
            self.collection("chunks").distinct("files_id", doc! {"files_id": under(study)}).await
        })?;
        let age = |id: &str| Some(now - id_part(id, 2).split('-').next()?.parse::<f64>().ok()?);
        let is_abandoned = |id: &&str| {
            !whole.iter().any(|file| file == id) && age(id).is_some_and(|age| age > ABANDONED_AFTER)
        };
        let mut abandoned = begun.iter().filter_map(Bson::as_str).filter(is_abandoned);
        abandoned.try_for_each(|id| self.delete("chunks", doc! {"files_id": id}))
    }
}

struct Upload {
    server: Server,
    stream: Option<GridFsUploadStream>,
}

impl Upload {
    fn stream(&mut self) -> io::Result<&mut GridFsUploadStream> {
        self.stream.as_mut().ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn close(&mut self) -> io::Result<()> {
        self.server.clone().wait_for(self.stream()?.close())?
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.server.clone().wait_for(self.stream()?.write(bytes))?
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    /// An unfinished stream starts a task to clean up, for which it needs the runtime.
    fn drop(&mut self) {
        let stream = self.stream.take();
        let _ = self.server.wait_for(async { drop(stream) });
    }
}

struct Download {
    server: Server,
    stream: GridFsDownloadStream,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.server.wait_for(self.stream.read(buffer))?
    }
}
