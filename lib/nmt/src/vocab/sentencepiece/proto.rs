//! The fields of SentencePiece's `ModelProto` that decide how text is cut, under their numbers and defaults.

use prost::{Enumeration, Message};

/// A whole `.spm` file.
#[derive(Message)]
pub struct ModelFile {
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    pub trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    pub normalizer: Option<NormalizerSpec>,
    #[prost(message, optional, tag = "5")]
    pub denormalizer: Option<NormalizerSpec>,
}

/// The same file, read only to count its pieces, which takes no memory.
#[derive(Message)]
pub struct Outline {
    #[prost(message, repeated, tag = "1")]
    pub pieces: Vec<()>,
}

/// Its place in the file is its id.
#[derive(Message)]
pub struct Piece {
    #[prost(string, tag = "1")]
    pub text: String,
    /// A log probability in a unigram model, and the priority of its merge in BPE.
    #[prost(float, tag = "2")]
    pub score: f32,
    #[prost(enumeration = "Kind", optional, tag = "3", default = "Normal")]
    pub kind: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Enumeration)]
pub enum Kind {
    Normal = 1,
    Unknown = 2,
    /// Stands for no text, as `</s>` does.
    Control = 3,
    /// Never normalised or split.
    UserDefined = 4,
    Unused = 5,
    /// `<0x41>`: a byte of a character that has no piece.
    Byte = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Enumeration)]
pub enum Algorithm {
    Unigram = 1,
    Bpe = 2,
    Word = 3,
    Character = 4,
}

#[derive(Message)]
pub struct TrainerSpec {
    #[prost(enumeration = "Algorithm", optional, tag = "3", default = "Unigram")]
    pub algorithm: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    pub size: Option<i32>,
    #[prost(bool, tag = "24")]
    pub whitespace_as_suffix: bool,
    #[prost(bool, tag = "35")]
    pub byte_fallback: bool,
    #[prost(int32, optional, tag = "40")]
    pub unk_id: Option<i32>,
    #[prost(int32, optional, tag = "41")]
    pub bos_id: Option<i32>,
    #[prost(int32, optional, tag = "42")]
    pub eos_id: Option<i32>,
    #[prost(string, optional, tag = "44", default = " \u{2047} ")]
    pub unk_surface: Option<String>,
    #[prost(string, optional, tag = "47", default = "</s>")]
    pub eos_piece: Option<String>,
}

#[derive(Message)]
pub struct NormalizerSpec {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub charsmap: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    pub add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    pub remove_extra_whitespaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    pub escape_whitespaces: Option<bool>,
}
