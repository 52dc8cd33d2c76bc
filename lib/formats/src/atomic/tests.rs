use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::*;

/// One that waits in memory, and one that does not.
const SIZES: [usize; 2] = [3, 3 * BUFFER_BYTES];

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

fn with_mode(path: PathBuf, mode: u32) -> PathBuf {
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    path
}

#[test]
fn an_abandoned_draft_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let target = with_mode(folder.path().join("é".repeat(127)), 0o644);
    for size in SIZES {
        let mut draft = AtomicFile::create(&target).unwrap();
        draft.write_all(&vec![1; size]).unwrap();
        drop(draft);
        let mut rival = AtomicFile::create(&target).unwrap();
        rival.write_all(&vec![1; size]).unwrap();
        assert!(!rival.commit_if_absent().unwrap());
        assert_eq!(fs::read(&target).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_rewritten_file_keeps_its_mode_and_owners() {
    let folder = tempfile::tempdir().unwrap();
    for (size, kept) in
        SIZES.into_iter().flat_map(|size| [0o600, 0o664, 0o440, 0o755].map(|mode| (size, mode)))
    {
        let target = with_mode(folder.path().join(format!("{size}-{kept}")), kept);
        // Only root can give a file away.
        let _ = chown(&target, Some(1234), Some(5678));
        let owners = || target.metadata().map(|found| (found.uid(), found.gid())).unwrap();
        let before = owners();
        write(&target, &vec![7; size]).unwrap();
        assert_eq!((mode(&target), owners(), fs::read(&target).unwrap()), (kept, before, vec![7; size]));
    }
}

#[test]
fn a_rewritten_file_keeps_its_list_of_readers_and_takes_none_from_its_folder() {
    const LIST: &str = "system.posix_acl_access";
    // Version 2, and then: the owner may write, user 1234 may read, and the group and others may not.
    let entries =
        [(1u16, 6u16, u32::MAX), (2, 4, 1234), (4, 0, u32::MAX), (16, 4, u32::MAX), (32, 0, u32::MAX)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let folder = tempfile::tempdir().unwrap();
    let [listed, plain] = ["listed", "plain"].map(|name| with_mode(folder.path().join(name), 0o640));
    let has_lists = setxattr(&listed, LIST, &list, XattrFlags::empty()).is_ok()
        && setxattr(folder.path(), "system.posix_acl_default", &list, XattrFlags::empty()).is_ok();
    let list_after_writing = |path: &Path| {
        write(path, b"new").unwrap();
        let mut found = [0; 100];
        getxattr(path, LIST, &mut found[..]).ok().map(|length| found[..length].to_vec())
    };
    assert_eq!([list_after_writing(&listed), list_after_writing(&plain)], [has_lists.then_some(list), None]);
}

#[test]
fn links_are_written_through_and_stay() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("far")).unwrap();
    for (link, to) in [("first", "far/second"), ("far/second", "../far/real"), ("circle", "circle")] {
        symlink(to, path(link)).unwrap();
    }
    for size in SIZES {
        write(&path("first"), &vec![7; size]).unwrap();
        assert_eq!(fs::read(path("far/real")).unwrap().len(), size);
    }
    let whole = with_mode(path("whole"), 0o666);
    let before = mode(&path("first"));
    promote(&whole, &path("first")).unwrap();
    assert_eq!((fs::read(path("far/real")).unwrap(), mode(&path("first"))), (b"old".to_vec(), before));
    assert!(write(&path("circle"), b"new").is_err());
    assert!(["first", "far/second", "circle"].iter().all(|link| path(link).is_symlink()));
}

#[test]
fn an_open_file_is_added_to_and_not_replaced() {
    use std::os::fd::AsRawFd;
    let folder = tempfile::tempdir().unwrap();
    let log = with_mode(folder.path().join("log"), 0o644);
    let open = File::options().append(true).open(&log).unwrap();
    write(Path::new(&format!("/dev/fd/{}", open.as_raw_fd())), b" and new").unwrap();
    assert_eq!(fs::read(log).unwrap(), b"old and new");
}

#[test]
fn drafts_and_companions_are_as_private_as_their_principal() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let model = with_mode(path("model"), 0o400);
    with_mode(path("model.checkpoint"), 0o644);
    write(&path("model.checkpoint"), b"new").unwrap();
    append_to_companion(&path("model.corpus.lock")).unwrap();
    AtomicFile::create(&path("elsewhere")).unwrap().as_companion_of(&model).commit().unwrap();
    let _draft = Draft::brief(&model, Access::due_to(&model, None).as_ref()).unwrap();
    let modes = fs::read_dir(folder.path()).unwrap().map(|entry| mode(&entry.unwrap().path()) & 0o477);
    assert_eq!(Vec::from_iter(modes), [0o400; 5]);
}
