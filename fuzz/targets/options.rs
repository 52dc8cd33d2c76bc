//! Marian's YAML, and the settings that are read from it.
#![no_main]

use muster_nmt::decode::Search;
use muster_nmt::model::Architecture;
use muster_nmt::options::{Options, TRAINER};
use muster_nmt::train::Settings;

fn read(bytes: &[u8]) -> Option<Options> {
    let path = muster_fuzz::file("config.yml", bytes).display().to_string();
    Options::gather(TRAINER, [("config".to_owned(), vec![path])]).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(options) = read(bytes) {
        let _ = (Settings::from_options(&options, 3), Architecture::from_options(&options), Search::from_options(&options));
        let dumped = options.to_yaml(false);
        assert_eq!(read(dumped.as_bytes()).map(|again| again.to_yaml(false)), Some(dumped));
    }
});
