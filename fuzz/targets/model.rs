//! A boosted model whose checksum fits, and its use.
#![no_main]

use muster_boost::Model;

const ROWS: &[u8] =
    b"Status,Seniority,Home,Time,Age,Marital,Records,Job,Expenses,Income,Assets,Debt,Amount,Price
good,9,rent,60,30,married,no,freelance,73,129,0,0,800,846
bad,1,,6,,single,yes,fixed,7,,0,9,80,84
";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = &bytes[..bytes.len().saturating_sub(4)];
    let Ok(model) = Model::from_bytes(&[body, &crc32fast::hash(body).to_le_bytes()].concat()) else { return };
    let rows = muster_fuzz::file("rows.csv", ROWS);
    if let Ok(forecasts) = model.forecast(&rows) {
        assert_eq!(forecasts.quantiles(0.5).len(), forecasts.rows.len());
    }
});
