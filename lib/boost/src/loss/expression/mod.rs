//! A loss that the user writes as a formula.
//!
//! Where sums over groups couple the rows, the gradient is still exact. The hessian is then its change when all
//! predictions rise together, which is what the leaves of a tree come nearest to, and what PGBM takes.

mod graph;
mod parse;

use muster_collective::Collective;
use rayon::prelude::*;

pub use parse::{Expression, ExpressionError};

use super::groups::Groups;
use super::guarded::{RawDerivatives, RawLoss};
use crate::{Error, Link, Rows, exact};
use graph::{Graph, Id, Node};

/// The rows whose nodes are computed together, within the first cache.
const STRETCH: usize = 256;
/// The step of a difference, as a share of the predictions' size: about the fourth root of the rounding error.
const DIFFERENCE: f64 = 1.0 / 8192.0;

/// An [`Expression`] on some rows.
pub struct Evaluator<'a> {
    graph: Graph,
    /// The nodes of a row's weighted loss and of its derivatives.
    loss: Id,
    gradient: Id,
    hessian: Id,
    link: Link,
    is_approximate: bool,
    rows: &'a Rows,
    columns: Vec<&'a [f64]>,
    groups: Vec<Groups>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        expression: &Expression,
        link: Link,
        is_approximate: bool,
        rows: &'a Rows,
        collective: &dyn Collective,
    ) -> Self {
        let (mut graph, mut loss) = (expression.graph.clone(), expression.loss);
        if !expression.uses_weights() && rows.given_weights.is_some() {
            let weight = graph.add(Node::Weight);
            loss = graph.binary(graph::Binary::Multiply, weight, loss);
        }
        let gradient = graph.gradient(loss);
        let hessian = graph.drift(gradient);
        // A gradient can be finite where the loss is not, as that of a logarithm is below zero.
        let is_defined = graph.binary(graph::Binary::Equal, loss, loss);
        let undefined = graph.constant(f64::NAN);
        let gradient = graph.add(Node::Choice(is_defined, gradient, undefined));
        let columns = expression.columns.iter().map(|name| rows.numbers(name)).collect();
        let groups = expression.groups.iter().map(|way| Groups::new(rows, [&way[..]], collective)).collect();
        Self { graph, loss, gradient, hessian, link, is_approximate, rows, columns, groups }
    }

    /// The nodes that `roots` need, in order. Sums are among them, and their terms only if `enters_sums`.
    fn needed(&self, roots: &[Id], enters_sums: bool) -> Vec<Id> {
        let mut is_needed = vec![false; self.graph.nodes.len()];
        roots.iter().for_each(|&root| is_needed[root] = true);
        for (id, node) in self.graph.nodes.iter().enumerate().rev() {
            if is_needed[id] && (enters_sums || !matches!(node, Node::Sum(..))) {
                node.arguments().for_each(|argument| is_needed[argument] = true);
            }
        }
        (0..is_needed.len()).filter(|&id| is_needed[id]).collect()
    }

    /// Each root's value in each row.
    fn evaluate<const N: usize>(
        &self,
        roots: [Id; N],
        predictions: &[f64],
        collective: &dyn Collective,
    ) -> Vec<[f64; N]> {
        let mut sums = vec![Vec::new(); self.graph.nodes.len()];
        for id in self.needed(&roots, true) {
            if let Node::Sum(term, way) = self.graph.nodes[id] {
                let mut values = self.evaluate_rows([term], predictions, &sums).into_flattened();
                self.groups[way].spread_sums(&mut values, collective);
                sums[id] = values;
            }
        }
        self.evaluate_rows(roots, predictions, &sums)
    }

    /// The same, once `sums` has the rows' values of each sum that is needed.
    fn evaluate_rows<const N: usize>(
        &self,
        roots: [Id; N],
        predictions: &[f64],
        sums: &[Vec<f64>],
    ) -> Vec<[f64; N]> {
        let Self { graph: Graph { nodes, .. }, rows, columns, .. } = self;
        let needed = self.needed(&roots, false);
        let evaluate_stretch = |values: &mut Vec<[f64; STRETCH]>,
                                (stretch, results): (usize, &mut [[f64; N]])| {
            let start = stretch * STRETCH;
            for &id in &needed {
                let (before, own) = values.split_at_mut(id);
                let own = &mut own[0][..results.len()];
                let copy = |own: &mut [f64], all: &[f64]| own.copy_from_slice(&all[start..start + own.len()]);
                match nodes[id] {
                    Node::Constant(bits) => own.fill(f64::from_bits(bits)),
                    Node::Prediction => copy(own, predictions),
                    Node::Target => copy(own, &rows.targets),
                    Node::Weight => rows.given_weights.iter().for_each(|weights| copy(own, weights)),
                    Node::Column(column) => copy(own, columns[column]),
                    Node::Sum(..) => copy(own, &sums[id]),
                    Node::Unary(operation, x) => {
                        own.iter_mut().zip(&before[x]).for_each(|(own, &x)| *own = operation.apply(x))
                    }
                    Node::Binary(operation, a, b) => {
                        let pairs = before[a].iter().zip(&before[b]);
                        own.iter_mut().zip(pairs).for_each(|(own, (&a, &b))| *own = operation.apply(a, b));
                    }
                    Node::Choice(test, yes, no) => own.iter_mut().enumerate().for_each(|(row, own)| {
                        *own = before[if before[test][row] != 0.0 { yes } else { no }][row]
                    }),
                }
            }
            for (row, result) in results.iter_mut().enumerate() {
                *result = roots.map(|root| values[root][row]);
            }
        };
        let mut results = vec![[0.0; N]; predictions.len()];
        let stretches = results.par_chunks_mut(STRETCH).enumerate().with_min_len(16);
        stretches.for_each_init(|| vec![[1.0; STRETCH]; nodes.len()], evaluate_stretch);
        results
    }

    /// Central differences. Moving all predictions together gives no coupled row's own gradient, so for such a
    /// loss only the hessian is a difference.
    fn differences(&self, predictions: &[f64], collective: &dyn Collective) -> Vec<[f64; 2]> {
        let size = |values| exact::root_mean_square(values, None, collective);
        let sizes = if self.link == Link::Identity {
            [size(predictions), size(&self.rows.targets)]
        } else {
            [1.0; 2]
        };
        let step = DIFFERENCE * sizes.into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        let root = if self.groups.is_empty() { self.loss } else { self.gradient };
        let [below, at, above] = [-step, 0.0, step].map(|shift| {
            let shifted = Vec::from_iter(predictions.iter().map(|prediction| prediction + shift));
            self.evaluate([root], &shifted, collective).into_flattened()
        });
        let of_row = |row: usize| {
            let slope = (above[row] - below[row]) / (2.0 * step);
            let bend = above[row] - 2.0 * at[row] + below[row];
            // A bend that is only rounding is none.
            let rounding = 16.0 * f64::EPSILON * (at[row].abs() + slope.abs() * step / DIFFERENCE);
            let bend = if bend.abs() < rounding { 0.0 } else { bend };
            if self.groups.is_empty() { [slope, bend / step / step] } else { [at[row], slope] }
        };
        (0..predictions.len()).map(of_row).collect()
    }
}

impl RawLoss for Evaluator<'_> {
    fn differentiate(
        &self,
        predictions: &[f64],
        collective: &dyn Collective,
    ) -> Result<RawDerivatives, Error> {
        let derivatives = match self.is_approximate {
            true => self.differences(predictions, collective),
            false => self.evaluate([self.gradient, self.hessian], predictions, collective),
        };
        // A cusp, as that of |x|^1.5 at 0, has a gradient and no hessian.
        let mended =
            |[gradient, hessian]: [f64; 2]| (gradient, if hessian.is_finite() { hessian } else { 0.0 });
        let (gradients, hessians) = derivatives.into_iter().map(mended).unzip();
        Ok(RawDerivatives { gradients, hessians })
    }

    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Result<Option<Vec<f64>>, Error> {
        Ok(Some(self.evaluate([self.loss], predictions, collective).into_flattened()))
    }

    fn check_start(&self, start: f64, collective: &dyn Collective) -> Result<(), Error> {
        let values = self.evaluate([self.loss], &vec![start; self.rows.count()], collective);
        let is_undefined = collective.any(values.iter().any(|[value]| !value.is_finite()));
        if is_undefined { Err(Error::UndefinedFormula) } else { Ok(()) }
    }
}
