//! Finds a process's descendants, whatever group or session they have moved to.

use std::collections::HashMap;
use std::fs;

use nix::unistd::Pid;

/// Every process that this one can see.
pub(crate) fn all() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(crate) fn parent_of(pid: i32) -> Option<i32> {
    // The line reads `PID (NAME) STATE PARENT …`, and a name may hold any bytes.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// Parents come before their children.
pub(crate) fn of(root: Pid) -> Vec<Pid> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for pid in all() {
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = vec![root.as_raw()];
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        found.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    found.into_iter().skip(1).map(Pid::from_raw).collect()
}
