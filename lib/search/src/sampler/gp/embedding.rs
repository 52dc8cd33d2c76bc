//! Points as Euclidean vectors, so that all of a kernel's distances are one matrix product.

use faer::Mat;

use crate::space::{Domain, Point, Space};

/// How far an absent number is from the middle of its range.
const ABSENCE: f64 = 0.4;

/// A number is one feature, and one more if it is ever absent. A choice is one-hot, scaled so that two differ by 1.
pub(super) struct Embedding<'a> {
    space: &'a Space,
    /// Where each parameter's features start, and where the last one's end.
    starts: Vec<usize>,
}

impl<'a> Embedding<'a> {
    pub(super) fn new(space: &'a Space, seen: &[&Point]) -> Self {
        let mut starts = vec![0];
        for (axis, parameter) in space.parameters().iter().enumerate() {
            let width = match &parameter.domain {
                Domain::Choices(choices) => choices.len(),
                Domain::Range(_) => 1 + usize::from(seen.iter().any(|point| point[axis].is_nan())),
            };
            starts.push(starts[axis] + width);
        }
        Self { space, starts }
    }

    pub(super) fn width(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The parameter that each feature belongs to.
    pub(super) fn axis_of_features(&self) -> Vec<usize> {
        (0..)
            .zip(self.starts.windows(2))
            .flat_map(|(axis, ends)| std::iter::repeat_n(axis, ends[1] - ends[0]))
            .collect()
    }

    /// One row per point.
    pub(super) fn rows(&self, points: &[&Point]) -> Mat<f64> {
        let mut rows = Mat::zeros(points.len(), self.width());
        for (axis, parameter) in self.space.parameters().iter().enumerate() {
            let (start, end) = (self.starts[axis], self.starts[axis + 1]);
            for (row, point) in points.iter().enumerate() {
                match (&parameter.domain, point[axis].is_nan()) {
                    (Domain::Choices(_), false) => {
                        rows[(row, start + point[axis] as usize)] = std::f64::consts::FRAC_1_SQRT_2
                    }
                    (Domain::Range(_), false) => rows[(row, start)] = point[axis] - 0.5,
                    (Domain::Range(_), true) if end - start > 1 => rows[(row, start + 1)] = ABSENCE,
                    (_, true) => {}
                }
            }
        }
        rows
    }
}
