//! Files that pyarrow wrote, divided in every way and damaged at random.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Kind;

const FILES: [&[u8]; 4] = [
    include_bytes!("../../../../testdata/tables/snappy.parquet"),
    include_bytes!("../../../../testdata/tables/gzip-int96.parquet"),
    include_bytes!("../../../../testdata/tables/zstd.parquet"),
    include_bytes!("../../../../testdata/tables/zstd-v2.parquet"),
];

/// The text of each row from `start` on, read `step` rows at a time.
fn rows(file: Vec<u8>, start: usize, step: usize) -> Result<Vec<Vec<String>>, Problem> {
    let parquet = Arc::new(Parquet::new(Bytes::Owned(file), &Options::default())?);
    let width = parquet.names.len();
    let requests = Vec::from_iter((0..width).map(|column| Request { column, kind: Kind::Verbatim }));
    let (mut reader, mut rows) = (Reader::new(parquet, &requests, start), Vec::new());
    while reader.rows_left() > 0 {
        let table = reader.read(step.min(reader.rows_left()))?;
        let columns = Vec::from_iter((0..width).map(|column| table.texts(column)));
        rows.extend((0..table.rows()).map(|row| columns.iter().map(|cells| cells[row].to_owned()).collect()));
    }
    Ok(rows)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_share_in_any_batches_is_part_of_the_whole(file in 0..4usize, start in 0..=60usize, step in 1..70usize) {
        let whole = rows(FILES[file].to_vec(), 0, 60).unwrap();
        prop_assert_eq!(&rows(FILES[file].to_vec(), start, step).unwrap()[..], &whole[start..]);
    }

    #[test]
    fn damage_never_panics(file in 0..4usize, place: prop::sample::Index, byte: u8) {
        let mut file = FILES[file].to_vec();
        *place.get_mut(&mut file) = byte;
        let _ = rows(file, 0, 60);
    }
}
