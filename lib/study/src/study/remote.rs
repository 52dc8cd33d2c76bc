//! Master mode: clients send a trial's files through the store, and the server alone times them.
//!
//! Requests and answers are events, so either side may die and come back.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use muster_formats::jsonl::Object;
use tempfile::TempDir;

use super::Study;
use crate::event::Event;
use crate::{Error, Holder, Result, TrialLine, wakeup};

const UPLOAD_PREFIX: &str = "upload-";

/// Where a client's request stands.
#[derive(Debug)]
pub enum Answer {
    /// The server has not got to it.
    Pending,
    /// The fields to add to the trial line.
    Measured(Object),
    /// The trial has gone to another attempt, or has a result.
    Withdrawn,
}

/// A trial that waits to be timed.
#[derive(Debug)]
pub struct Request {
    /// The trial. Its `dir` is the client's, until [`Study::download`].
    pub line: TrialLine,
    number: u64,
    file: String,
}

/// Archives the regular files under `folder`. A link to a file sends that file.
fn pack(archive: &mut tar::Builder<&mut dyn Write>, folder: &Path, within: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), within.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            pack(archive, &path, &name)?;
        } else if path.is_file() {
            archive.append_file(name, &mut fs::File::open(path)?)?;
        }
    }
    Ok(())
}

/// Unpacks regular files into `folder`, and refuses any entry that is something else or leads elsewhere.
fn unpack(bytes: impl Read, folder: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(bytes).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
        if !stays_inside || !entry.header().entry_type().is_file() {
            return Err(io::Error::other(format!("{name:?} is not a plain file inside the trial's folder")));
        }
        entry.unpack_in(folder)?;
    }
    Ok(())
}

/// The name under which the server listens for wake-ups.
fn server_name(study_id: &str) -> String {
    format!("server-{study_id}")
}

impl Study {
    /// Sends the files of the trial in `line`, unless, as of the last refresh, an earlier attempt has.
    pub fn upload(&mut self, number: u64, line: &TrialLine) -> Result<()> {
        let is_wanted =
            |study: &Self| study.ledger().open.get(&number).is_some_and(|open| open.upload.is_none());
        if !is_wanted(self) {
            return Ok(());
        }
        // The node's next trial need not wait for a large model to cross the network.
        self.holder_of(number, None).inspect(|holder| wakeup::send(&holder.lease, Some(number)));
        let file = format!("{UPLOAD_PREFIX}{number}-{}", crate::token());
        self.journal.connection.persist(|store| {
            store.write_file(&self.journal.name, &file, &mut |bytes| {
                let mut archive = tar::Builder::new(bytes);
                if let Some(dir) = line.dir().filter(|dir| dir.is_dir()) {
                    pack(&mut archive, dir, Path::new(""))?;
                }
                archive.finish()
            })
        })?;
        let metrics = line.metrics().cloned().unwrap_or_default();
        let event = Event::Uploaded { number, file: file.clone(), metrics };
        let is_sent = self.transact(|study| {
            Ok((Vec::from_iter(is_wanted(study).then(|| event.clone())), is_wanted(study)))
        })?;
        wakeup::send(&server_name(&self.definition.id), None);
        if is_sent { Ok(()) } else { self.remove_upload(&file) }
    }

    /// The state of an attempt's request, as of the last refresh.
    pub fn answer_for(&self, number: u64, attempt: Option<u32>) -> Answer {
        let upload =
            self.holder_of(number, attempt).and_then(|_| self.ledger().open.get(&number)?.upload.as_ref());
        upload.map_or(Answer::Withdrawn, |upload| {
            upload.answer.clone().map_or(Answer::Pending, Answer::Measured)
        })
    }

    /// Whether a benchmark server holds a live lease.
    pub fn has_server(&self) -> Result<bool> {
        Ok(self.live_leases()?.iter().any(|lease| Some(lease) == self.ledger().server.as_ref()))
    }

    /// Makes `holder` the one server; an earlier one, dead or alive, no longer is. Uploads on this host call `wake`.
    pub fn begin_serving(&mut self, holder: &Holder, wake: impl Fn() -> bool + Send + 'static) -> Result<()> {
        self.commit(|_| [Event::Serving { lease: holder.lease.clone() }])?;
        wakeup::listen(&server_name(&self.definition.id), move |_| wake());
        self.remove_stale_uploads()
    }

    /// Whether `holder` is still the server.
    pub fn is_served_by(&self, holder: &Holder) -> bool {
        self.ledger().server.as_ref() == Some(&holder.lease)
    }

    /// The unanswered request of the lowest trial.
    pub fn next_request(&self) -> Option<Request> {
        self.ledger().open.iter().find_map(|(&number, open)| {
            let upload = open.upload.as_ref().filter(|upload| upload.answer.is_none())?;
            Some(Request { line: self.starting_line(&open.trial), number, file: upload.file.clone() })
        })
    }

    /// Fetches a request's files into a new folder, which becomes its `dir`. The inner error is the upload's own.
    pub fn download(&self, request: &mut Request) -> Result<io::Result<TempDir>> {
        let work = self.trials_folder();
        // Through a local copy, so that a store that fails in mid-file is not taken for a bad upload.
        let unpacked = self.journal.connection.persist(|store| {
            let Some(mut bytes) = store.read_file(&self.journal.name, &request.file)? else {
                return Ok(Err(io::Error::other("the upload is gone from the store")));
            };
            let prepared = fs::create_dir_all(&work).and_then(|()| {
                let mut copy = tempfile::tempfile_in(&work)?;
                io::copy(&mut bytes, &mut copy)?;
                io::Seek::rewind(&mut copy)?;
                Ok((copy, TempDir::with_prefix_in("benchmark-", &work)?))
            });
            let (copy, folder) = prepared.map_err(Error::at_path(&work))?;
            let Err(error) = unpack(io::BufReader::new(copy), folder.path()) else { return Ok(Ok(folder)) };
            let refusal = io::Error::other(format!("the upload was refused: {error}"));
            Some(Error::at_path(&work)(error)).filter(Error::is_lack_of_space).map_or(Ok(Err(refusal)), Err)
        })?;
        Ok(unpacked.inspect(|folder| request.line.set("dir", folder.path().display().to_string())))
    }

    /// Answers a request with the fields to add to its line, and deletes its upload.
    pub fn answer(&mut self, request: &Request, answer: &Object) -> Result<()> {
        let event =
            Event::Measured { number: request.number, file: request.file.clone(), answer: answer.clone() };
        self.commit(|_| [event.clone()])?;
        self.remove_upload(&request.file)
    }

    fn remove_upload(&self, file: &str) -> Result<()> {
        self.journal.connection.persist(|store| store.remove_file(&self.journal.name, file))
    }

    /// Deletes the uploads that nobody will ask for. One of an open trial without a request may still be on its way.
    pub fn remove_stale_uploads(&mut self) -> Result<()> {
        let files = self.journal.connection.persist(|store| store.files(&self.journal.name))?;
        self.refresh()?;
        files.iter().try_for_each(|file| {
            let number =
                file.strip_prefix(UPLOAD_PREFIX).and_then(|rest| rest.split('-').next()?.parse::<u64>().ok());
            let is_needed = |number| {
                let open = self.ledger().open.get(&number);
                open.is_some_and(|open| {
                    open.upload.as_ref().is_none_or(|upload| upload.file == *file && upload.answer.is_none())
                })
            };
            if number.is_none_or(is_needed) { Ok(()) } else { self.remove_upload(file) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive_with(name: &str, kind: tar::EntryType) -> Vec<u8> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o644);
        header.set_cksum();
        let mut archive = tar::Builder::new(Vec::new());
        archive.append(&header, io::empty()).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn uploaded_names_cannot_leave_the_folder() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("trial");
        fs::create_dir(&inner).unwrap();
        let absolute = outer.path().join("out").display().to_string();
        for (name, kind) in [
            ("../out", tar::EntryType::Regular),
            ("a/../../out", tar::EntryType::Regular),
            (absolute.as_str(), tar::EntryType::Regular),
            ("link", tar::EntryType::Symlink),
            ("link", tar::EntryType::Link),
        ] {
            let error = unpack(&archive_with(name, kind)[..], &inner).unwrap_err();
            assert!(error.to_string().contains("not a plain file inside"), "{name}: {error}");
        }
        assert_eq!(
            (fs::read_dir(outer.path()).unwrap().count(), fs::read_dir(&inner).unwrap().count()),
            (1, 0)
        );
        unpack(&archive_with("a/model", tar::EntryType::Regular)[..], &inner).unwrap();
        assert!(inner.join("a/model").is_file());
    }
}
