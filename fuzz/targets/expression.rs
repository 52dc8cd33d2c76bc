//! The formula of a loss.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<muster_boost::Expression>();
});
