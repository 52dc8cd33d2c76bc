//! Marian's YAML, and the settings that are read from it.
#![no_main]

use muster_nmt::options::{Options, TRAINER};

fn read(bytes: &[u8]) -> Option<Options> {
    let path = muster_fuzz::file("config.yml", bytes).display().to_string();
    Options::gather(
        TRAINER,
        [("config".to_owned(), vec![path]), ("train-sets".to_owned(), vec!["a".into(), "b".into()])],
    )
    .ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(options) = read(bytes) {
        let _ = (options.trainer(3), options.architecture());
        let dumped = options.to_yaml(false);
        assert_eq!(read(dumped.as_bytes()).map(|again| again.to_yaml(false)), Some(dumped));
    }
});
