//! A tensor file in any format, which is then written in every format.
#![no_main]

use muster_tensor::{Array, Format, TensorFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for tensor in muster_tensor::list_torch(bytes).unwrap_or_default() {
        Array::within(bytes, tensor);
    }
    let file = TensorFile::open(&muster_fuzz::file("tensors", bytes)).unwrap();
    if let Ok(arrays) =
        file.arrays().or_else(|_| muster_table::csv_matrix("", bytes).map(|matrix| vec![matrix]))
    {
        for format in [Format::Safetensors, Format::Npy, Format::Npz, Format::Csv, Format::JsonLines] {
            let _ = format.write(&arrays, None, &mut Vec::new());
        }
    }
});
