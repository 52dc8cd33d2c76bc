//! A tensor file in any format, which is then written in every format.
#![no_main]

use muster_tensor::{Format, TensorFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = TensorFile::open_or_csv(&muster_fuzz::file("tensors", bytes), muster_table::csv_matrix).unwrap();
    if let Ok(arrays) = file.arrays() {
        for format in [Format::Safetensors, Format::Npy, Format::Npz, Format::Csv, Format::JsonLines] {
            let _ = format.write(&arrays, None, &mut Vec::new());
        }
    }
});
