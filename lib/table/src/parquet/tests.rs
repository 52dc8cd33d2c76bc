//! Files that pyarrow wrote, divided in every way and damaged at random.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Kind;

const FILES: [&[u8]; 5] = [
    include_bytes!("../../../../testdata/tables/snappy.parquet"),
    include_bytes!("../../../../testdata/tables/gzip-int96.parquet"),
    include_bytes!("../../../../testdata/tables/zstd.parquet"),
    include_bytes!("../../../../testdata/tables/zstd-v2.parquet"),
    include_bytes!("../../../../testdata/tables/lz4.parquet"),
];

/// The text of each row from `start` on, read `step` rows at a time.
fn rows(file: Vec<u8>, start: usize, step: usize) -> Result<Vec<Vec<String>>, Problem> {
    let grid = open(Bytes::Owned(file), &Options::default())?;
    let width = grid.names.len();
    let requests = Vec::from_iter((0..width).map(|column| Request { column, kind: Kind::Verbatim }));
    let mut read = (grid.reader)(&requests);
    let mut rows = Vec::new();
    for first in (start..grid.rows).step_by(step) {
        let table = read(first..grid.rows.min(first + step))?;
        let columns = Vec::from_iter((0..width).map(|column| table.texts(column)));
        rows.extend((0..table.rows()).map(|row| columns.iter().map(|cells| cells[row].to_owned()).collect()));
    }
    Ok(rows)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_share_in_any_batches_is_part_of_the_whole(file in 0..FILES.len(), start in 0..=60usize, step in 1..70usize) {
        let whole = rows(FILES[file].to_vec(), 0, 60).unwrap();
        prop_assert_eq!(&rows(FILES[file].to_vec(), start, step).unwrap()[..], &whole[start..]);
    }

    #[test]
    fn damage_never_panics(file in 0..FILES.len(), place: prop::sample::Index, byte: u8) {
        let mut file = FILES[file].to_vec();
        *place.get_mut(&mut file) = byte;
        let _ = rows(file, 0, 60);
    }
}

/// Writers differ in whether they give the blocks of the older LZ4 codec Hadoop's frames.
#[test]
fn lz4_is_read_with_hadoops_frames_and_without() {
    use parquet::basic::Compression;
    use parquet::data_type::DoubleType;
    use parquet::file::properties::WriterProperties;
    use parquet::file::writer::SerializedFileWriter;

    let pages_as_hadoops = |codec| {
        let schema = parquet::schema::parser::parse_message_type("message m { required double x; }").unwrap();
        let properties = WriterProperties::builder().set_compression(codec).set_dictionary_enabled(false);
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into()).unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<DoubleType>().write_batch(&[0.5; 600], None, None).unwrap();
        column.close().unwrap();
        let chunk = group.close().unwrap().column(0).clone().into_builder();
        let chunk = chunk.set_compression(Compression::LZ4).build().unwrap();
        let pages = pages::open(file.into_inner().unwrap().into(), &chunk, 600, "x").unwrap();
        Vec::from_iter(pages.flat_map(|page| page.unwrap().buffer().to_vec()))
    };
    for codec in [Compression::LZ4, Compression::LZ4_RAW] {
        assert_eq!(pages_as_hadoops(codec), 0.5_f64.to_le_bytes().repeat(600));
    }
}
