//! Parts of a set of samples: a few to stand for all, and those that a search must not see.

use std::collections::{BTreeSet, HashSet};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Part, SampleFile, Samples};
use crate::arrays::rows_of;
use crate::{Problem, Result};

/// One sample in this many is held out of a search.
const HELD_OUT: usize = 3;

/// No sample is on both sides.
pub struct Division {
    /// To choose a model with.
    pub search: Samples,
    /// To judge it by.
    pub held_out: Samples,
}

/// A hash of a sample without its label, whatever the order of the tensors.
fn identity(file: &SampleFile, row: usize) -> u64 {
    let label = file.labels().map(|labels| &labels.name);
    let arrays = file.arrays().iter().filter(|array| Some(&array.name) != label);
    let mut hashes = Vec::from_iter(arrays.map(|array| xxh3_64(&rows_of(array, &[row]).bytes)));
    hashes.sort_unstable();
    hashes.iter().fold(0, |hash, part| xxh3_64_with_seed(&part.to_le_bytes(), hash))
}

impl Samples {
    /// `is_kept` sees each sample in turn, as its file and its row.
    fn filter<'a>(&'a self, mut is_kept: impl FnMut(&'a SampleFile, usize) -> bool) -> Self {
        let keep = |Part { file, rows }: &'a Part| Part {
            file: file.clone(),
            rows: rows.iter().copied().filter(|&row| is_kept(file, row)).collect(),
        };
        Self { path: self.path.clone(), parts: self.parts.iter().map(keep).collect() }
    }

    fn each(&self) -> impl Iterator<Item = (&SampleFile, usize)> {
        self.parts.iter().flat_map(|part| part.rows.iter().map(|&row| (&*part.file, row)))
    }

    /// Up to `limit` of them, spread evenly, since files are often sorted by class or by length.
    pub fn at_most(&self, limit: usize) -> Self {
        let count = self.count();
        let limit = limit.clamp(1, count);
        let mut place = 0;
        self.filter(|_, _| {
            place += 1;
            (place * limit + count / 2) / count != ((place - 1) * limit + count / 2) / count
        })
    }

    /// Up to `limit` of them, and one each of up to `shapes` shapes.
    pub(crate) fn varied(&self, limit: usize, shapes: usize) -> Self {
        let mut seen = HashSet::new();
        let firsts = self.filter(|file, _| {
            seen.insert(Vec::from_iter(file.arrays().iter().map(|array| &array.shape[1..])))
        });
        let chosen = [self.at_most(limit), firsts.at_most(shapes)];
        let kept: HashSet<_> =
            chosen.iter().flat_map(Self::each).map(|(file, row)| (std::ptr::from_ref(file), row)).collect();
        self.filter(|file, row| kept.contains(&(std::ptr::from_ref(file), row)))
    }

    /// Each of them `times` in a row.
    pub(crate) fn repeated(mut self, times: usize) -> Self {
        for Part { rows, .. } in &mut self.parts {
            *rows = rows.iter().flat_map(|&row| std::iter::repeat_n(row, times)).collect();
        }
        self
    }

    fn without(&self, others: &Self) -> Self {
        let taken: HashSet<u64> = others.each().map(|(file, row)| identity(file, row)).collect();
        self.filter(|file, row| !taken.contains(&identity(file, row)))
    }

    /// Ranges and rankings help to choose a model, so they must not come from the samples that judge it.
    pub fn without_held_out(&self, held_out: &Self) -> Result<Self> {
        self.without(held_out).or(Problem::AllHeldOut)
    }

    /// Holds out the `test` samples, or else a third of these. A sample's values decide its side, so that neither
    /// the order nor the files matter, and equal samples stay together.
    pub fn divide(&self, test: Option<&Self>) -> Result<Division> {
        if let Some(test) = test {
            return Ok(Division {
                search: self.clone(),
                held_out: test.without(self).or(Problem::AllSearched)?,
            });
        }
        let identities = Vec::from_iter(self.each().map(|(file, row)| identity(file, row)));
        let distinct = BTreeSet::from_iter(&identities);
        let first_searched = distinct.iter().nth((distinct.len() / HELD_OUT).max(1));
        let first_searched = first_searched.ok_or_else(|| Problem::AllEqual.at(&self.path))?;
        let side = |is_searched: bool| {
            let mut identities = identities.iter();
            self.filter(|_, _| (identities.next() >= Some(first_searched)) == is_searched)
        };
        Ok(Division { search: side(true), held_out: side(false) })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::arrays::floats_of;
    use crate::float_array;

    fn sides(values: &[f32], per_file: usize) -> [BTreeSet<u32>; 2] {
        let path = Path::new("x");
        let file =
            |values: &[f32]| SampleFile::in_memory(path, "", vec![float_array("", &[values.len()], values)]);
        let all = Samples::of_files(path, values.chunks(per_file).map(file).collect()).unwrap();
        let Division { search, held_out } = all.divide(None).unwrap();
        assert_eq!(search.count() + held_out.count(), values.len());
        [search, held_out].map(|side| {
            side.each().map(|(file, row)| floats_of(&file.arrays()[0]).unwrap()[row] as u32).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn equal_samples_stay_together_in_any_order_and_any_files(
            values in prop::collection::vec(0..40_u8, 30..90), per_file in 1..20_usize,
        ) {
            let mut values = Vec::from_iter(values.into_iter().map(f32::from));
            let [search, held_out] = sides(&values, values.len());
            prop_assert!(search.is_disjoint(&held_out));
            prop_assert_eq!(held_out.len(), (search.len() + held_out.len()) / 3);
            values.sort_by(f32::total_cmp);
            prop_assert_eq!(sides(&values, per_file), [search, held_out]);
        }
    }
}
