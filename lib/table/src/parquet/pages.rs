//! The decompressed pages of one column in one row group.
//!
//! The `parquet` crate's own Zstandard builds a C library, and its Brotli an encoder, and neither keeps to a
//! limit. So the pages of all but Snappy and LZ4 are taken from it as they are stored, and are decompressed here.

use std::io::{self, Read};
use std::sync::Arc;

use brotli_decompressor::Decompressor;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use muster_formats::inflation;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::Problem;

const BROTLI_BUFFER_BYTES: usize = 4096;

pub fn damaged(reason: impl ToString) -> Problem {
    Problem::DamagedParquet(reason.to_string())
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        damaged(error.to_string().trim_start_matches("Parquet error: "))
    }
}

pub fn open(
    file: Bytes,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    name: &str,
) -> Result<Box<dyn PageReader>, Problem> {
    let limit = inflation::limit(file.len() as u64);
    if chunk.uncompressed_size() as u64 > limit {
        return Err(inflation::exceeded().into());
    }
    let pages = |chunk| SerializedPageReader::new(Arc::new(file), chunk, rows, None);
    let unpack: Unpack = match chunk.compression() {
        Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::LZ4 | Compression::LZ4_RAW => {
            return Ok(Box::new(pages(chunk)?));
        }
        Compression::GZIP(_) => Box::new(|packed, drain| drain(&mut MultiGzDecoder::new(packed)).map(drop)),
        Compression::BROTLI(_) => {
            Box::new(|packed, drain| drain(&mut Decompressor::new(packed, BROTLI_BUFFER_BYTES)).map(drop))
        }
        Compression::ZSTD(_) => zstandard(),
        Compression::LZO => return Err(Problem::UnknownCodec { column: name.to_owned(), codec: "LZO" }),
    };
    let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    Ok(Box::new(Pages { stored: pages(&stored)?, unpack, bytes_left: limit as usize }))
}

/// Takes in a stream, and tells whether there is room for another.
type Drain<'a> = &'a mut dyn FnMut(&mut dyn Read) -> io::Result<bool>;
type Unpack = Box<dyn FnMut(&[u8], Drain) -> io::Result<()> + Send>;

fn zstandard() -> Unpack {
    let mut decoder = FrameDecoder::new();
    Box::new(move |mut packed, drain| {
        loop {
            let frame = StreamingDecoder::new_with_decoder(&mut packed, &mut decoder);
            if !drain(&mut frame.map_err(io::Error::other)?)? || packed.is_empty() {
                return Ok(());
            }
        }
    })
}

struct Pages {
    stored: SerializedPageReader<Bytes>,
    unpack: Unpack,
    /// How much more the column may unpack to.
    bytes_left: usize,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let (contents, uncompressed) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, packed) = contents.split_at(uncompressed.min(contents.len()));
        let mut whole = levels.to_vec();
        let most = self.bytes_left + 1;
        if !packed.is_empty() {
            (self.unpack)(packed, &mut |stream| {
                stream.take(most.saturating_sub(whole.len()) as u64).read_to_end(&mut whole)?;
                Ok(whole.len() < most)
            })?;
        }
        self.bytes_left = self.bytes_left.checked_sub(whole.len()).ok_or_else(inflation::exceeded)?;
        *contents = whole.into();
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
