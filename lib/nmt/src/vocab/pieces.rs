//! Text as a line of pieces, as `spm_encode` prints it and `spm_decode` reads it.

use super::sentencepiece::{Kind, Model};
use super::{Vocabulary, one_line};

impl Vocabulary {
    /// The pieces of `text` with spaces between them. As in SentencePiece, what it lacks is a piece of its own.
    pub fn encode_as_pieces(&self, text: &str) -> String {
        let mut pieces = Vec::new();
        self.cut(text, |id, piece| {
            let keeps_text = id == self.unk && self.cutter().is_some();
            pieces.push(if keeps_text { piece } else { self.piece_or_unk(id).0 }.to_owned());
        });
        one_line(pieces.join(" "))
    }

    /// The reverse of [`Vocabulary::encode_as_pieces`], or the first piece that it cannot have made.
    pub fn decode_pieces<'a>(&'a self, pieces: impl Iterator<Item = &'a str>) -> Result<String, &'a str> {
        let stands_for_itself = |model: &Model, piece: &str| {
            model.id(piece).is_some()
                || piece.matches(|_| true).all(|character| model.id(character).is_none())
        };
        let read = |piece| match self.id(piece) {
            Some(id) => Ok((id != self.eos).then(|| self.piece_or_unk(id))),
            None if self.cutter().is_some_and(|model| stands_for_itself(model, piece)) => {
                Ok(Some((piece, Kind::Normal)))
            }
            None => Err(piece),
        };
        Ok(self.join(pieces.map(read).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()))
    }
}
