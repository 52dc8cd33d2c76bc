//! Tables of position vectors in files. Peers take one in the place of their own frequencies.

use std::path::Path;

use muster_tensor::Array;

use super::native;
use crate::kernels::{Frequencies, Positions};
use crate::{Architecture, Defect, Error};

/// The first `rows` position vectors of a model.
pub fn position_table(name: &str, architecture: &Architecture, rows: usize) -> Array<'static> {
    let Architecture { width, frequencies, .. } = *architecture;
    native::array(name, &[rows, width], Positions::new(width, frequencies, rows).first(rows))
}

/// Those that `table`, of the file at `path`, was made with.
pub fn frequencies_of(table: &Array<'_>, width: usize, path: &Path) -> Result<Frequencies, Error> {
    /// Above the rounding of bfloat16.
    const TOLERANCE: f32 = 0.005;
    let values = native::floats(table, path)?;
    let distance = |frequencies| {
        let mut expected = Positions::new(width, frequencies, 0);
        let pairs = expected.first(values.len() / width).iter().zip(&values);
        pairs.map(|(expected, value)| (expected - value).abs()).fold(0.0, f32::max)
    };
    let fits = matches!(table.shape[..], [rows, columns] if rows > 0 && columns == width);
    let kinds = [Frequencies::Transformers, Frequencies::Marian].into_iter().filter(|_| fits);
    let nearest = kinds.map(|kind| (distance(kind), kind)).min_by(|one, other| one.0.total_cmp(&other.0));
    let found = nearest.filter(|&(distance, _)| distance <= TOLERANCE).map(|(_, kind)| kind);
    found.ok_or_else(|| Defect::OwnPositions(table.name.clone()).at(path))
}
