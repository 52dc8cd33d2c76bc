//! Forecasts to be made, each of one series from one origin, as rows for the trees.

use muster_boost::{Prepared, Simd};
use rayon::prelude::*;

use crate::features::{self, Frame, Framing, Origin};
use crate::panel::Panel;

/// The occasions that one thread takes at a time.
const TASK: usize = 64;

/// A series by its position, an origin, and the steps ahead.
#[derive(Clone)]
pub struct Occasion {
    pub series: usize,
    pub origin: i64,
    pub steps: Vec<usize>,
}

/// One step of an occasion.
#[derive(Clone, Copy)]
pub struct Case {
    pub series: usize,
    pub origin: i64,
    pub step: usize,
    pub frame: Frame,
    /// What came, or NaN.
    pub outcome: f64,
}

impl Case {
    pub fn period(&self) -> i64 {
        self.origin + self.step as i64
    }
}

#[derive(Clone)]
pub struct Examples {
    pub cases: Vec<Case>,
    pub inputs: Prepared,
}

impl Examples {
    pub fn of(panel: &Panel, occasions: &[Occasion], framing: Framing, simd: Simd) -> Self {
        let task = |occasions: &[Occasion]| {
            let (mut cases, mut rows) = (Vec::new(), Vec::new());
            for &Occasion { series, origin, ref steps } in occasions {
                let own = &panel.series[series];
                let view = Origin::of(own, origin, &panel.layout, framing, simd);
                for &step in steps {
                    let frame = view.write(step, &mut rows);
                    cases.push(Case {
                        series,
                        origin,
                        step,
                        frame,
                        outcome: own.value(origin + step as i64),
                    });
                }
            }
            // By column, while the rows are in the cache.
            let width = rows.len() / cases.len().max(1);
            let columns =
                Vec::from_iter((0..width).flat_map(|column| rows[column..].iter().step_by(width).copied()));
            (cases, columns)
        };
        let parts: Vec<(Vec<Case>, Vec<f32>)> = occasions.par_chunks(TASK).map(task).collect();
        let cases = Vec::from_iter(parts.iter().flat_map(|(cases, _)| cases).copied());
        let (mut inputs, width) = (Prepared::new(cases.len()), features::list(&panel.layout).len());
        assert!(parts.iter().all(|(cases, columns)| columns.len() == width * cases.len()));
        inputs.extend(width, |column, out| {
            let values =
                parts.iter().flat_map(|(cases, columns)| &columns[column * cases.len()..][..cases.len()]);
            values.zip(out).for_each(|(&value, out)| *out = value.into());
        });
        Self { cases, inputs }
    }

    pub fn subset(&self, keep: impl Fn(&Case) -> bool) -> Self {
        let kept = Vec::from_iter(self.cases.iter().map(keep));
        let cases = self.cases.iter().zip(&kept).filter(|(_, is_kept)| **is_kept).map(|(case, _)| *case);
        Self { cases: cases.collect(), inputs: self.inputs.subset(|row| kept[row]) }
    }
}
