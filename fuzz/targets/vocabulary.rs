//! A vocabulary of either kind, and text that is cut with it.
#![no_main]

use muster_nmt::vocab::Vocabulary;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(40)..]);
    for name in ["words.spm", "words.yml", "words.txt"] {
        if let Ok(vocabulary) = Vocabulary::open(&muster_fuzz::file(name, bytes), None) {
            let mut ids = Vec::new();
            vocabulary.encode(&format!("A ﬁne  täst {tail}"), &mut ids);
            assert!(ids.iter().all(|&id| (id as usize) < vocabulary.size()));
            vocabulary.decode(&ids);
        }
    }
});
