//! Leases as files, whose ages are told without comparing two machines' clocks.
//!
//! - A lease of this host holds the uptime at its renewal.
//! - On NFS the server stamps every write, so a lease's time is compared with a fresh file's.
//! - On Lustre and its like the writer stamps it. A lease that looks old may only come from a slow clock, so this
//!   host notes how it looks, and takes it for dead once it has looked the same for a whole duration.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::nfs::{creating_in, entries, if_present, modified};

/// How a host's note on a lease is named: this, the host, a hyphen and the lease's file.
const NOTE_PREFIX: &str = ".seen-";
/// No clock is further off than this, not even one that was set in another time zone.
const WIDEST_SKEW: f64 = 26.0 * 3600.0;
/// The magic numbers of Lustre, GPFS, CephFS, BeeGFS and FUSE.
const STAMPED_BY_WRITERS: [u32; 5] = [0x0bd0_0bd0, 0x4750_4653, 0x00c3_6400, 0x1983_0326, 0x6573_5546];

/// Equal for processes that read the same uptime: those of one boot, outside containers that have their own.
static HOST: LazyLock<u64> = LazyLock::new(|| {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| crate::token());
    let namespaces = ["pid", "time"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok());
    xxh3_64(format!("{boot}{namespaces:?}").as_bytes())
});

fn uptime() -> Option<f64> {
    fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()
}

/// A subject and an uptime, always of one length. The uptime is there twice, which shows a read in mid-write.
fn mark(subject: u64, uptime: f64) -> String {
    format!("{subject:016x} {uptime:014.2} {uptime:014.2}\n")
}

/// The uptime in a mark of `subject`.
fn marked_at(text: &[u8], subject: u64) -> Option<f64> {
    let uptime = str::from_utf8(text).ok()?.split(' ').nth(1)?.parse().ok()?;
    (text == mark(subject, uptime).as_bytes()).then_some(uptime)
}

/// In place, which needs no new block on a full disk.
fn write_mark(folder: &Path, name: &str, mark: &str) -> io::Result<()> {
    let open = || OpenOptions::new().write(true).create(true).truncate(false).open(folder.join(name));
    creating_in(folder, open)?.write_all_at(mark.as_bytes(), 0)
}

fn parse_lease(file_name: &str) -> Option<(&str, Duration)> {
    let (lease, milliseconds) = file_name.split_once('@').filter(|_| !file_name.starts_with(NOTE_PREFIX))?;
    Some((lease, Duration::from_millis(milliseconds.parse().ok()?)))
}

/// The lease's file that a note is about.
fn noted_lease(file_name: &str) -> Option<&str> {
    Some(file_name.strip_prefix(NOTE_PREFIX)?.split_once('-')?.1)
}

pub(super) fn is_lease_file(name: &str) -> bool {
    parse_lease(noted_lease(name).unwrap_or(name)).is_some()
}

pub(super) fn renew(folder: &Path, lease: &str, duration: Duration) -> io::Result<()> {
    let (host, uptime) = uptime().map_or((0, 0.0), |uptime| (*HOST, uptime));
    write_mark(folder, &format!("{lease}@{}", duration.as_millis()), &mark(host, uptime))
}

pub(super) fn release(folder: &Path, lease: &str) -> io::Result<()> {
    let mut names = entries(folder)?;
    names.retain(|name| {
        parse_lease(noted_lease(name).unwrap_or(name)).is_some_and(|(found, _)| found == lease)
    });
    names.iter().try_for_each(|name| if_present(fs::remove_file(folder.join(name))).map(drop))
}

/// A folder of leases, as one host sees it at one moment.
pub(super) struct Leases<'a> {
    folder: &'a Path,
    /// A fresh file's time.
    now: f64,
    host: u64,
    uptime: Option<f64>,
    is_stamped_by_writers: bool,
}

impl<'a> Leases<'a> {
    pub(super) fn seen_at(folder: &'a Path, now: f64) -> Self {
        let kind = nix::sys::statfs::statfs(folder).map(|found| found.filesystem_type().0 as u32);
        let is_stamped_by_writers = kind.is_ok_and(|kind| STAMPED_BY_WRITERS.contains(&kind));
        Self { folder, now, host: *HOST, uptime: uptime(), is_stamped_by_writers }
    }

    /// For how many seconds a lease has gone without renewal; `None` if it is gone.
    fn silence(&self, name: &str, duration: Duration) -> io::Result<Option<f64>> {
        let Some(mut file) = if_present(File::open(self.folder.join(name)))? else { return Ok(None) };
        let mut content = Vec::new();
        let Some(stamp) = if_present(file.read_to_end(&mut content).and_then(|_| modified(&file)))? else {
            return Ok(None);
        };
        let age = self.now - stamp;
        let Some(uptime) = self.uptime else { return Ok(Some(age)) };
        if let Some(renewed) = marked_at(&content, self.host) {
            return Ok(Some(uptime - renewed));
        }
        let looks_live = age.abs() < duration.as_secs_f64();
        if !self.is_stamped_by_writers || looks_live || age > duration.as_secs_f64() + WIDEST_SKEW {
            return Ok(Some(age));
        }
        content.extend(stamp.to_le_bytes());
        let (note, look) = (format!("{NOTE_PREFIX}{:016x}-{name}", self.host), xxh3_64(&content));
        match if_present(fs::read(self.folder.join(&note)))?.and_then(|text| marked_at(&text, look)) {
            Some(first_seen) => Ok(Some(uptime - first_seen)),
            None => write_mark(self.folder, &note, &mark(look, uptime)).map(|()| Some(0.0)),
        }
    }

    pub(super) fn live(&self) -> io::Result<Vec<String>> {
        let mut live = Vec::new();
        for name in entries(self.folder)? {
            let Some((lease, duration)) = parse_lease(&name) else { continue };
            if self.silence(&name, duration)?.is_some_and(|silence| silence < duration.as_secs_f64()) {
                live.push(lease.to_owned());
            }
        }
        Ok(live)
    }

    /// Deletes the leases that ran out long ago, and the notes on those that are gone.
    pub(super) fn sweep(&self) -> io::Result<()> {
        for name in entries(self.folder)? {
            let is_over = match (parse_lease(&name), noted_lease(&name)) {
                (Some((_, duration)), _) => self
                    .silence(&name, duration)?
                    .is_some_and(|silence| silence > 2.0 * duration.as_secs_f64()),
                (None, noted) => noted.is_some_and(|lease| !self.folder.join(lease).exists()),
            };
            if is_over {
                if_present(fs::remove_file(self.folder.join(name)))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::UNIX_EPOCH;

    const START: f64 = 1e9;
    const OWN: u64 = 1;

    /// Renews a minute's lease `after` some seconds, from a host whose clock is `skew` ahead.
    fn renew_at(folder: &Path, host: u64, after: f64, skew: f64) {
        write_mark(folder, "node@60000", &mark(host, after)).unwrap();
        let file = File::options().write(true).open(folder.join("node@60000")).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs_f64(START + after + skew)).unwrap();
    }

    fn is_live(folder: &Path, after: f64, is_stamped_by_writers: bool) -> bool {
        let leases =
            Leases { folder, now: START + after, host: OWN, uptime: Some(after), is_stamped_by_writers };
        leases.sweep().unwrap();
        leases.live().unwrap() == ["node"]
    }

    #[test]
    fn a_skewed_writers_lease_lives_while_it_is_renewed_and_no_longer() {
        for (host, is_stamped_by_writers) in [(OWN, false), (OWN, true), (2, true)] {
            for skew in [-3600.0, -70.0, 0.0, 3600.0] {
                let folder = tempfile::tempdir().unwrap();
                let is_live = |after| is_live(folder.path(), after, is_stamped_by_writers);
                for after in [0.0, 20.0, 40.0, 60.0, 80.0] {
                    renew_at(folder.path(), host, after, skew);
                    assert!(is_live(after + 19.0), "host {host}, skew {skew}");
                }
                assert!(is_live(139.0), "host {host}, skew {skew}");
                is_live(141.0);
                assert!(!is_live(202.0) && !is_live(300.0) && !is_live(301.0), "host {host}, skew {skew}");
                assert!(entries(folder.path()).unwrap().is_empty());
            }
        }
    }

    #[test]
    fn a_servers_stamp_is_believed_at_first_sight() {
        let folder = tempfile::tempdir().unwrap();
        renew_at(folder.path(), 2, 0.0, 0.0);
        assert_eq!([59.0, 61.0].map(|after| is_live(folder.path(), after, false)), [true, false]);
    }
}
