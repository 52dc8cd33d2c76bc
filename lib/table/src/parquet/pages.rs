//! The decompressed pages of one column in one row group.
//!
//! The `parquet` crate's own Zstandard builds a C library, and its Brotli an encoder, and neither keeps to a
//! limit. So the pages of all but Snappy are taken from it as they are stored, and are decompressed here.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use crate::Problem;
use muster_formats::inflation;

/// The most that LZ4 can shrink anything by.
const LZ4_GROWTH: usize = 255;
const BROTLI_BUFFER_BYTES: usize = 4096;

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
    let codec = match chunk.compression() {
        Compression::UNCOMPRESSED | Compression::SNAPPY => return Ok(Box::new(pages(chunk)?)),
        Compression::GZIP(_) => Codec::Gzip,
        Compression::ZSTD(_) => Codec::Zstandard(Box::new(FrameDecoder::new())),
        Compression::BROTLI(_) => Codec::Brotli,
        Compression::LZ4_RAW => Codec::Lz4,
        Compression::LZ4 => Codec::HadoopLz4,
        Compression::LZO => return Err(Problem::UnknownCodec { column: name.to_owned(), codec: "LZO" }),
    };
    let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    Ok(Box::new(Pages { stored: pages(&stored)?, codec, bytes_left: limit as usize }))
}

enum Codec {
    Gzip,
    Zstandard(Box<FrameDecoder>),
    Brotli,
    Lz4,
    HadoopLz4,
}

impl Codec {
    /// Adds what `packed` holds to `page`, but stops once that is `most` bytes long.
    fn unpack(&mut self, mut packed: &[u8], page: &mut Vec<u8>, most: usize) -> io::Result<()> {
        let mut drain = |stream: &mut dyn Read| {
            stream.take(most.saturating_sub(page.len()) as u64).read_to_end(page).map(|_| page.len() < most)
        };
        match self {
            _ if packed.is_empty() => {}
            Self::Gzip => _ = drain(&mut MultiGzDecoder::new(packed))?,
            Self::Brotli => {
                _ = drain(&mut brotli_decompressor::Decompressor::new(packed, BROTLI_BUFFER_BYTES))?
            }
            Self::Zstandard(decoder) => {
                while !packed.is_empty()
                    && drain(
                        &mut StreamingDecoder::new_with_decoder(&mut packed, &mut **decoder)
                            .map_err(io::Error::other)?,
                    )?
                {}
            }
            Self::Lz4 => unpack_lz4(packed, page, most)?,
            // Writers differ in whether they give this codec's blocks Hadoop's frames.
            Self::HadoopLz4 => {
                let blocks = hadoop_blocks(packed).unwrap_or_else(|| vec![packed]);
                blocks.into_iter().try_for_each(|block| unpack_lz4(block, page, most))?;
            }
        }
        Ok(())
    }
}

/// A block does not say how long it was, so it is given more room until it fits.
fn unpack_lz4(block: &[u8], page: &mut Vec<u8>, most: usize) -> io::Result<()> {
    let (start, ample) = (page.len(), (LZ4_GROWTH * block.len()).min(most));
    let mut room = 4 * block.len();
    loop {
        page.resize(start + room, 0);
        match lz4_flex::block::decompress_into(block, &mut page[start..]) {
            Ok(length) => {
                page.truncate(start + length);
                return Ok(());
            }
            Err(error) if room >= ample => return Err(io::Error::other(error.to_string())),
            Err(_) => room = ample.min(4 * room),
        }
    }
}

/// The blocks, if each stands behind its unpacked and its packed length.
fn hadoop_blocks(mut packed: &[u8]) -> Option<Vec<&[u8]>> {
    let mut blocks = Vec::new();
    while !packed.is_empty() {
        let length = u32::from_be_bytes(*packed.split_off(..8)?.last_chunk()?);
        blocks.push(packed.split_off(..length as usize)?);
    }
    Some(blocks)
}

struct Pages {
    stored: SerializedPageReader<Bytes>,
    codec: Codec,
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
        self.codec.unpack(packed, &mut whole, self.bytes_left + 1)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lz4_is_read_with_hadoops_frames_and_without() {
        let text = b"a".repeat(5000);
        let block = lz4_flex::block::compress(&text);
        let frame = [&5000_u32.to_be_bytes(), &(block.len() as u32).to_be_bytes(), &block[..]].concat();
        for (packed, copies) in [(block, 1), (frame.repeat(2), 2)] {
            let mut page = Vec::new();
            Codec::HadoopLz4.unpack(&packed, &mut page, usize::MAX).unwrap();
            assert_eq!(page, text.repeat(copies));
        }
    }
}
