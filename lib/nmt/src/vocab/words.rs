//! Marian's table of words and their ids.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::Xxh3;

use super::format::{EOS, UNK, hash_field};

/// Several words may share an id, and an id may have no word.
pub struct Words {
    ids: FxHashMap<String, u32>,
    /// Empty where an id has no word.
    by_id: Vec<String>,
}

impl Words {
    /// As in Marian, a repeated word keeps its first id, and a shared id is spelt as its greatest word.
    pub fn new(entries: Vec<(String, u32)>) -> Self {
        let mut words = Self { ids: FxHashMap::default(), by_id: Vec::new() };
        for (word, id) in entries {
            if word.is_empty() {
                words.spelling(id);
            } else if !words.ids.contains_key(&word) {
                let spelling = words.spelling(id);
                if *spelling < word {
                    spelling.clone_from(&word);
                }
                words.ids.insert(word, id);
            }
        }
        words
    }

    /// Nematus calls the ids 0 and 1 `eos` and `UNK`, or leaves them out. Marian reads such files.
    pub fn accept_nematus_symbols(&mut self) {
        for (id, symbol, old_name) in [(0, EOS, "eos"), (1, UNK, "UNK")] {
            if self.by_id.get(id as usize).is_some_and(|word| word.is_empty() || word == old_name) {
                *self.spelling(id) = symbol.to_owned();
                self.ids.insert(symbol.to_owned(), id);
            }
        }
    }

    fn spelling(&mut self, id: u32) -> &mut String {
        self.by_id.resize(self.by_id.len().max(id as usize + 1), String::new());
        &mut self.by_id[id as usize]
    }

    pub fn size(&self) -> usize {
        self.by_id.len()
    }

    pub fn id(&self, word: &str) -> Option<u32> {
        self.ids.get(word).copied()
    }

    pub fn word(&self, id: u32) -> Option<&str> {
        self.by_id.get(id as usize).map(String::as_str).filter(|word| !word.is_empty())
    }

    pub fn truncate(&mut self, size: usize) {
        self.by_id.truncate(size);
        self.ids.retain(|_, id| (*id as usize) < size);
    }

    pub fn hash(&self, hasher: &mut Xxh3) {
        let mut entries: Vec<(u32, &str)> = self.ids.iter().map(|(word, &id)| (id, word.as_str())).collect();
        entries.sort_unstable();
        hash_field(hasher, b"words");
        hasher.update(&(self.size() as u64).to_le_bytes());
        for (id, word) in entries {
            hasher.update(&id.to_le_bytes());
            hash_field(hasher, word.as_bytes());
        }
    }
}
