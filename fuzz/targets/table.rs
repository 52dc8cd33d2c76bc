//! A table in any format, read for training and in batches.
#![no_main]

use muster_boost::{Columns, Plan};
use muster_collective::Solo;
use muster_table::{Kind, Options, Request, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = muster_fuzz::file("table", bytes);
    let Ok(source) = Source::open(&path, &Options::default()) else { return };
    let columns = Columns { target: source.names().last().cloned(), ..Columns::default() };
    let kinds = [Kind::Any, Kind::Lenient, Kind::Verbatim, Kind::Word].into_iter().cycle();
    let requests =
        kinds.zip(0..source.names().len()).map(|(kind, column)| Request { column, kind }).collect();
    source.batches(requests).take(4).map_while(Result::ok).for_each(drop);
    let _ = Plan::default().load(&path, columns, &Solo);
});
