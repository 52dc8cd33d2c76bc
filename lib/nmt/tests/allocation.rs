//! An update allocates nothing. This test has a process of its own, as it counts the allocations of all threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_collective::Solo;
use muster_nmt::Vocabularies;
use muster_nmt::corpus::Corpus;
use muster_nmt::kernels::Simd;
use muster_nmt::options::{Options, TRAINER};
use muster_nmt::train::{Settings, Start, Trainer};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on to the system's allocator as it is.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn an_update_allocates_nothing() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let (data, folder) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/transformer"), tempfile::tempdir().unwrap());
    let flags = [("config", format!("{data}/v1.yml")), ("relative-paths", "true".to_owned())];
    let options =
        &Options::gather(TRAINER, flags.map(|(name, value)| (name.to_owned(), vec![value]))).unwrap();
    let settings = Settings::from_options(options, 1).unwrap();
    let vocabularies =
        &Vocabularies::open(Vocabularies::named_in(options).unwrap().unwrap(), options).unwrap();
    let corpus =
        Corpus::prepare(&folder.path().join("index"), &settings.recipe, vocabularies, &Solo).unwrap();
    let absent = &folder.path().join("absent");
    let start = Start { options, settings: &settings, vocabularies, model: absent, checkpoint: absent };
    let state = start.with_corpus(start.choose(drop).unwrap(), &corpus).unwrap();
    let mut trainer = Trainer::new(state, settings, corpus, Simd::available()[0], (0, 1));

    let mut allocations_in = |updates| {
        let before = ALLOCATIONS.load(Ordering::Relaxed);
        (0..updates).for_each(|_| _ = trainer.update(&Solo).unwrap());
        ALLOCATIONS.load(Ordering::Relaxed) - before
    };
    // The list of a batch's pairs grows to its size at first.
    assert!(allocations_in(20) > 0);
    assert_eq!(allocations_in(20), 0);
}
