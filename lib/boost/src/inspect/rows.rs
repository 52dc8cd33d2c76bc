//! A batch of a table, with its weights and targets checked.

use crate::{Dataset, Law, Model};

/// A cell that cannot be scored. `row` counts the table's rows from 1, after its header.
#[derive(Debug, thiserror::Error, PartialEq)]
#[allow(missing_docs)]
pub enum RowError {
    #[error("row {row} has no weight; give each row a weight of 0 or more")]
    MissingWeight { row: usize },
    #[error("row {row} has the weight {weight}; give each row a weight of 0 or more")]
    NegativeWeight { row: usize, weight: f64 },
    #[error("row {row} has the target {target}, but the model forecasts a chance; give targets from 0 to 1")]
    NotBinary { row: usize, target: f64 },
}

/// A dataset's rows in use, and a weight for each.
pub struct Rows<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) weights: Vec<f64>,
}

impl<'a> Rows<'a> {
    /// The weights are in `weight_column` of the dataset's table, or else are 1. Earlier batches had `rows_before`.
    pub fn checked(
        dataset: &'a Dataset,
        model: &Model,
        weight_column: Option<usize>,
        rows_before: usize,
    ) -> Result<Self, RowError> {
        let mut weights = vec![1.0; dataset.rows()];
        if let Some(column) = weight_column {
            dataset.table().gather(column, dataset.handles(), &mut weights);
        }
        let chances = if matches!(model.law(), Law::Binary) { dataset.targets() } else { &[] };
        for (index, (&handle, &weight)) in dataset.handles().iter().zip(&weights).enumerate() {
            let row = rows_before + handle as usize + 1;
            match chances.get(index) {
                _ if weight.is_nan() => return Err(RowError::MissingWeight { row }),
                _ if weight < 0.0 => return Err(RowError::NegativeWeight { row, weight }),
                Some(&target) if !(0.0..=1.0).contains(&target) => {
                    return Err(RowError::NotBinary { row, target });
                }
                _ => {}
            }
        }
        Ok(Self { dataset, weights })
    }

    /// The positions of those whose weight is above 0.
    pub fn with_weight(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&row| self.weights[row] > 0.0)
    }
}
