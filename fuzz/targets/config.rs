//! A study's config, and the points of its space.
#![no_main]

use muster_study::Config;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let config = Config::load(Some(&muster_fuzz::file("study.json", bytes)), None);
    if let Ok(definition) = config.and_then(|config| config.definition("study")) {
        let space = &definition.space;
        let params = space.decode(&space.point_from(|_, domain| domain.coordinate_at(0.7)));
        assert!(space.encode(&params).is_some(), "{params:?} is not in its own space");
    }
});
