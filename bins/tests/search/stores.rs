//! The contract of `Store`, which both kinds must keep.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use muster_study::store::{Address, PAGE, Store};

use crate::lab::{Lab, eventually};

on_both_stores!(
    a_position_is_taken_once,
    racing_writers_each_get_positions_of_their_own,
    leases_run_out_unless_renewed,
    a_file_appears_only_when_whole,
);

fn open(lab: &Lab) -> Arc<dyn Store> {
    Address::parse(&lab.store).unwrap().open(Arc::new(|_| ())).unwrap()
}

fn whole_log(store: &dyn Store, study: &str) -> Vec<String> {
    let mut records = Vec::new();
    loop {
        let page = store.read(study, records.len() as u64).unwrap();
        records.extend(page.iter().map(|record| String::from_utf8(record.clone()).unwrap()));
        if page.len() < PAGE {
            return records;
        }
    }
}

fn a_position_is_taken_once(lab: &Lab) {
    let (store, study, neighbour) = (open(lab), lab.tag.as_str(), format!("{}0", lab.tag));
    assert!(store.read(study, 0).unwrap().is_empty() && !store.studies().unwrap().contains(&lab.tag));
    assert!(store.append(study, 0, "first").unwrap() && store.append(&neighbour, 0, "other").unwrap());
    assert!(!store.append(study, 0, "second").unwrap());
    assert!(store.append(study, 0, "first").unwrap(), "a repeated append finds its own record");
    assert_eq!(whole_log(&*store, study), ["first"]);
    assert!(store.studies().unwrap().contains(&lab.tag) && store.strays(study).unwrap().is_empty());
}

fn racing_writers_each_get_positions_of_their_own(lab: &Lab) {
    let write = |writer: usize| {
        let (store, mut position) = (open(lab), 0);
        let claim = |index| {
            let record = format!("{writer}.{index}");
            while !store.append(&lab.tag, position, &record).unwrap() {
                position += store.read(&lab.tag, position).unwrap().len() as u64;
            }
            position += 1;
            (position - 1, record)
        };
        (0..100).map(claim).collect::<Vec<_>>()
    };
    let mut claims: Vec<(u64, String)> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..5).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    claims.sort();
    assert_eq!((0..).zip(whole_log(&*open(lab), &lab.tag)).collect::<Vec<_>>(), claims);
}

fn leases_run_out_unless_renewed(lab: &Lab) {
    let (store, study) = (open(lab), lab.tag.as_str());
    let started = store.now(study).unwrap();
    store.renew(study, "long", Duration::from_secs(1000)).unwrap();
    store.renew(study, "short", Duration::from_millis(300)).unwrap();
    eventually("the short lease's end", || store.live_leases(study).unwrap() == ["long"]);
    assert!(store.now(study).unwrap() >= started + 0.29);
    store.sweep(study).unwrap();
    store.renew(study, "short", Duration::from_secs(1000)).unwrap();
    (0..2).for_each(|_| store.release(study, "long").unwrap());
    assert_eq!(store.live_leases(study).unwrap(), ["short"]);
}

fn a_file_appears_only_when_whole(lab: &Lab) {
    let (store, study) = (open(lab), lab.tag.as_str());
    let content = |name| {
        let mut bytes = Vec::new();
        store.read_file(study, name).unwrap()?.read_to_end(&mut bytes).unwrap();
        Some(bytes)
    };
    // More than a MongoDB document holds.
    let large: Vec<u8> = (0..17_000_000_u32).map(|index| (index % 251) as u8).collect();
    store.write_file(study, "model", &mut |file| file.write_all(b"old")).unwrap();
    let torn = store
        .write_file(study, "model", &mut |file| file.write_all(&large).and(Err(io::Error::other("torn"))));
    assert!(torn.is_err() && content("model").unwrap() == b"old");
    store.write_file(study, "model", &mut |file| file.write_all(&large)).unwrap();
    store.sweep(study).unwrap();
    assert!(content("model").unwrap() == large && content("mode").is_none());
    assert_eq!(store.files(study).unwrap(), ["model"]);
    (0..2).for_each(|_| store.remove_file(study, "model").unwrap());
    assert!(content("model").is_none() && store.files(study).unwrap().is_empty());
}
