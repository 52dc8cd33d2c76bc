//! SentencePiece's models, which cut any text into pieces and join pieces into text.

mod bpe;
pub mod normalizer;
pub mod proto;
pub mod trie;
mod unigram;

use std::cell::RefCell;
use std::path::Path;

use muster_formats::spelling::excerpt;
use prost::Message;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::Error;
use super::format::{LARGEST_FILE, MOST_IDS, hash_field};
use bpe::Bpe;

use normalizer::Normalizer;
pub use normalizer::SPACE;
pub use proto::Kind;
use proto::{Algorithm, ModelFile, Outline, Piece, TrainerSpec};
use trie::{Token, Trie};
use unigram::{Arrival, Unigram};

/// The name of the normalisation rules of a vocabulary that is trained here.
pub const OWN_RULES: &str = "muster_lossless";

pub struct Model {
    pieces: Vec<Piece>,
    ids: FxHashMap<String, u32>,
    pub unk: u32,
    /// The ids of the 256 bytes, if unknown characters fall back to them.
    bytes: Option<Vec<u32>>,
    spec: TrainerSpec,
    cutter: Cutter,
    normalizer: Normalizer,
    denormalizer: Option<Normalizer>,
    has_own_rules: bool,
}

enum Cutter {
    Unigram(Unigram),
    Bpe(Bpe),
}

thread_local! {
    /// Kept from one sentence to the next, since a corpus has millions.
    static SCRATCH: RefCell<(String, Vec<Arrival>, Vec<Token>)> = RefCell::default();
}

impl Model {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let bytes =
            muster_formats::bytes::read_at_most(path, LARGEST_FILE).map_err(Error::unreadable(path))?;
        Self::parse(&bytes).map_err(|reason| Error::Model { path: path.to_owned(), reason })
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.starts_with(b"version https://git-lfs") {
            return Err("it is a Git LFS pointer, whose file git lfs pull fetches".to_owned());
        }
        if Outline::decode(bytes).is_ok_and(|outline| outline.pieces.len() > MOST_IDS as usize) {
            return Err(format!("it has more pieces than the limit of {MOST_IDS}"));
        }
        let file = ModelFile::decode(bytes).map_err(|_| "it is damaged, or of another format")?;
        // These follow the pieces, so a file that was cut between two fields lacks them.
        let (spec, rules) = file.trainer.zip(file.normalizer).ok_or("it is cut short")?;
        let pieces = file.pieces;
        let ids = index(&pieces)?;
        let unk =
            pieces.iter().position(|piece| piece.kind() == Kind::Unknown).ok_or("it has no <unk>")? as u32;
        let byte_ids = || (0..=255).map(|byte| ids.get(&format!("<0x{byte:02X}>")).copied()).collect();
        let bytes = spec.byte_fallback.then(byte_ids).map(|ids: Option<_>| ids.ok_or("a byte has no piece"));
        let bytes = bytes.transpose()?;
        let cutter = match spec.algorithm() {
            Algorithm::Unigram => Cutter::Unigram(Unigram::new(&pieces, unk)),
            // A model of characters is one in which nothing merges.
            Algorithm::Bpe | Algorithm::Character => Cutter::Bpe(Bpe::new(&pieces, unk)),
            Algorithm::Word => {
                return Err("its type is word, and only unigram, bpe and char are read".to_owned());
            }
        };
        let damaged = "its normalisation rules are damaged";
        let symbols = Trie::of_pieces(&pieces, &[Kind::UserDefined]);
        let normalizer = Normalizer::new(&rules, spec.whitespace_as_suffix, symbols).ok_or(damaged)?;
        let denormalizer = (file.denormalizer.filter(|rules| !rules.charsmap.is_empty()))
            .map(|rules| Normalizer::new(&rules, false, Trie::new(Vec::new())).ok_or(damaged))
            .transpose()?;
        let has_own_rules = rules.name == OWN_RULES;
        Ok(Self { pieces, ids, unk, bytes, spec, cutter, normalizer, denormalizer, has_own_rules })
    }

    pub fn keeps_stray_spaces(&self) -> bool {
        self.has_own_rules && !self.normalizer.squeezes_spaces
    }

    pub fn eos(&self) -> Option<u32> {
        self.id(self.spec.eos_piece())
    }

    pub fn id(&self, piece: &str) -> Option<u32> {
        self.ids.get(piece).copied()
    }

    pub fn piece(&self, id: u32) -> Option<(&str, Kind)> {
        self.pieces.get(id as usize).map(|piece| (piece.text.as_str(), piece.kind()))
    }

    /// In the order of their ids.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = (&str, Kind)> {
        self.pieces.iter().map(|piece| (piece.text.as_str(), piece.kind()))
    }

    /// Calls `emit` with the id of each piece of `text`, and the normalised text that it comes from.
    pub fn cut(&self, text: &str, mut emit: impl FnMut(u32, &str)) {
        SCRATCH.with_borrow_mut(|(normal, best, tokens)| {
            self.normalizer.apply(text, normal);
            tokens.clear();
            match &self.cutter {
                Cutter::Unigram(unigram) => unigram.cut(normal, best, tokens),
                Cutter::Bpe(bpe) => bpe.cut(normal, &self.normalizer, tokens),
            }
            let mut rest = normal.as_str();
            // A run of unknown characters is one token.
            for run in tokens.chunk_by(|one, next| one.id == self.unk && next.id == self.unk) {
                let piece;
                (piece, rest) = rest.split_at(run.iter().map(|token| token.length).sum());
                match &self.bytes {
                    Some(ids) if run[0].id == self.unk => {
                        piece.bytes().for_each(|byte| emit(ids[usize::from(byte)], piece));
                    }
                    _ => emit(run[0].id, piece),
                }
            }
        });
    }

    /// The text of `pieces`.
    pub fn join<'a>(&self, pieces: impl Iterator<Item = (&'a str, Kind)>) -> String {
        let (mut text, mut bytes) = (String::new(), Vec::new());
        let mut strips_space = self.normalizer.strips_first_space();
        for (mut piece, kind) in pieces {
            if let Some(byte) = byte_of(piece).filter(|_| kind == Kind::Byte) {
                bytes.push(byte);
                continue;
            }
            move_bytes(&mut bytes, &mut text);
            match kind {
                Kind::Control => {}
                Kind::Unknown => text.push_str(self.spec.unk_surface()),
                _ => {
                    if strips_space && text.is_empty() {
                        piece = piece.strip_prefix(SPACE).unwrap_or(piece);
                        strips_space = self.normalizer.squeezes_spaces;
                    }
                    text.extend(
                        piece.chars().map(|character| if character == SPACE { ' ' } else { character }),
                    );
                }
            }
        }
        move_bytes(&mut bytes, &mut text);
        if let Some(denormalizer) = &self.denormalizer {
            denormalizer.apply(&std::mem::take(&mut text), &mut text);
        }
        text
    }

    pub fn hash(&self, hasher: &mut Xxh3) {
        hash_field(hasher, b"pieces");
        hasher.update(&[self.spec.algorithm() as u8, self.spec.byte_fallback.into()]);
        hash_field(hasher, self.spec.eos_piece().as_bytes());
        self.normalizer.hash(hasher);
        for piece in &self.pieces {
            hash_field(hasher, piece.text.as_bytes());
            hasher.update(&piece.score.to_le_bytes());
            hasher.update(&[piece.kind() as u8]);
        }
    }
}

/// Checks the pieces, and maps them to their ids.
fn index(pieces: &[Piece]) -> Result<FxHashMap<String, u32>, String> {
    let mut ids = FxHashMap::default();
    for (piece, id) in pieces.iter().zip(0..) {
        if piece.text.is_empty() || !piece.score.is_finite() {
            return Err(format!("piece {id} is empty or has no finite score"));
        }
        if let Some(first) = ids.insert(piece.text.clone(), id) {
            return Err(format!("the ids {first} and {id} are both {:?}", excerpt(&piece.text)));
        }
    }
    Ok(ids)
}

fn byte_of(piece: &str) -> Option<u8> {
    u8::from_str_radix(piece.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}

/// Unlike in `String::from_utf8_lossy`, each stray byte becomes a replacement character of its own.
fn move_bytes(bytes: &mut Vec<u8>, text: &mut String) {
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    bytes.clear();
}
