//! An update allocates nothing. This test has a process of its own, as it counts the allocations of all threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_nmt::{Architecture, BatchSize, Corpus, Observer, Trainer, VocabularyFiles};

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

/// The count before each update.
struct Counts(RefCell<Vec<usize>>);

impl Observer for Counts {
    fn wants_stop(&self) -> bool {
        let mut counts = self.0.borrow_mut();
        counts.push(ALLOCATIONS.load(Ordering::Relaxed));
        counts.len() > 40
    }
}

#[test]
fn an_update_allocates_nothing() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let data = |name| format!("{}/../../testdata/transformer/{name}", env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    let corpus = Corpus::new(["pairs.src", "pairs.trg"].map(data));
    let vocabularies = VocabularyFiles::new(["words.yml"; 2].map(data));
    let mut trainer = Trainer::new(corpus, vocabularies, &folder.path().join("model.npz"));
    trainer.architecture =
        Some(Architecture { width: 8, heads: 2, inner_widths: [8; 2], ..Default::default() });
    trainer.seed = Some(1);
    trainer.learning.batch_size = BatchSize::Pairs(3);
    trainer.learning.dropout.steps = 0.1;
    trainer.learning.averaging = 0.01;

    let counts = Counts(Vec::with_capacity(41).into());
    trainer.run(&counts).unwrap();
    let counts = counts.0.into_inner();
    // The list of a batch's pairs grows to its size at first.
    assert!(counts[20] > counts[0]);
    assert_eq!(counts[40], counts[20]);
}
