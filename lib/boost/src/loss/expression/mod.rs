//! A loss that the user writes as a formula.
//!
//! Where sums over groups couple the rows, the gradient is still exact. The hessian is then its change when all
//! predictions rise together, which is what the leaves of a tree come nearest to, and what PGBM takes.

mod graph;
mod parse;

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use muster_collective::Collective;
use rayon::prelude::*;

use super::Derivatives;
use super::custom::Bare;
use super::groups::Groups;
use crate::{Error, Link, Rows, exact};
use graph::{Graph, Id, Node};

/// The rows whose nodes are computed together, within the first cache.
const STRETCH: usize = 256;
/// The step of a difference, as a share of the predictions' size: about the fourth root of the rounding error.
const DIFFERENCE: f64 = 1.0 / 8192.0;

/// A formula for one row's loss, in `pred`, `y`, `w` and the names of columns.
#[derive(Clone, Default)]
pub struct Expression {
    text: String,
    graph: Graph,
    loss: Id,
    columns: Vec<String>,
    groups: Vec<Vec<String>>,
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse::parse(text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(out)
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Expression {
    /// Whether it names `w`, and so applies the weights itself.
    pub fn uses_weights(&self) -> bool {
        self.graph.nodes.contains(&Node::Weight)
    }

    pub(super) fn columns(&self) -> &[String] {
        &self.columns
    }

    pub(super) fn groups(&self) -> &[Vec<String>] {
        &self.groups
    }
}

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
    is_undefined: Cell<bool>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        expression: &Expression,
        (link, is_approximate): (Link, bool),
        rows: &'a Rows,
        collective: &dyn Collective,
    ) -> Self {
        let (mut graph, mut loss) = (expression.graph.clone(), expression.loss);
        if !expression.uses_weights() && rows.given_weights().is_some() {
            let weight = graph.add(Node::Weight);
            loss = graph.binary(graph::Binary::Multiply, weight, loss);
        }
        let gradient = graph.gradient(loss);
        let hessian = graph.drift(gradient);
        // A gradient can be finite where the loss is not, as that of a logarithm is below zero.
        let (is_defined, undefined) =
            (graph.binary(graph::Binary::Equal, loss, loss), graph.constant(f64::NAN));
        let gradient = graph.add(Node::Choice(is_defined, gradient, undefined));
        let columns = expression.columns.iter().map(|name| rows.numbers(name)).collect();
        let groups = expression
            .groups
            .iter()
            .map(|columns| Groups::new(rows, [&columns[..]].into_iter(), collective))
            .collect();
        Self {
            graph,
            loss,
            gradient,
            hessian,
            link,
            is_approximate,
            rows,
            columns,
            groups,
            is_undefined: false.into(),
        }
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
        let (nodes, needed, mut results) =
            (&self.graph.nodes, self.needed(&roots, false), vec![[0.0; N]; predictions.len()]);
        let (rows, columns) = (self.rows, &self.columns);
        let scratch = || vec![[1.0; STRETCH]; nodes.len()];
        results.par_chunks_mut(STRETCH).enumerate().with_min_len(16).for_each_init(
            scratch,
            |values, (stretch, results)| {
                let range = stretch * STRETCH..stretch * STRETCH + results.len();
                for &id in &needed {
                    let (before, own) = values.split_at_mut(id);
                    let own = &mut own[0][..range.len()];
                    match nodes[id] {
                        Node::Constant(bits) => own.fill(f64::from_bits(bits)),
                        Node::Prediction => own.copy_from_slice(&predictions[range.clone()]),
                        Node::Target => own.copy_from_slice(&rows.targets()[range.clone()]),
                        Node::Weight => rows
                            .given_weights()
                            .into_iter()
                            .for_each(|weights| own.copy_from_slice(&weights[range.clone()])),
                        Node::Column(column) => own.copy_from_slice(&columns[column][range.clone()]),
                        Node::Sum(..) => own.copy_from_slice(&sums[id][range.clone()]),
                        Node::Unary(operation, x) => {
                            own.iter_mut().zip(&before[x]).for_each(|(own, &x)| *own = operation.apply(x))
                        }
                        Node::Binary(operation, a, b) => {
                            own.iter_mut()
                                .zip(before[a].iter().zip(&before[b]))
                                .for_each(|(own, (&a, &b))| *own = operation.apply(a, b));
                        }
                        Node::Choice(test, yes, no) => {
                            own.iter_mut().enumerate().for_each(|(row, own)| {
                                *own = before[if before[test][row] != 0.0 { yes } else { no }][row]
                            });
                        }
                    }
                }
                results
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, result)| *result = roots.map(|root| values[root][row]));
            },
        );
        results
    }

    /// Central differences. Moving all predictions together gives no coupled row's own gradient, so for such a
    /// loss only the hessian is a difference.
    fn differences(&self, predictions: &[f64], collective: &dyn Collective) -> Vec<[f64; 2]> {
        let sizes = match self.link {
            Link::Identity => {
                [predictions, self.rows.targets()].map(|values| exact::root_mean_square(values, collective))
            }
            _ => [1.0; 2],
        };
        let step = DIFFERENCE * sizes.into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        let root = if self.groups.is_empty() { self.loss } else { self.gradient };
        let [below, at, above] = [-step, 0.0, step].map(|shift| {
            self.evaluate(
                [root],
                &Vec::from_iter(predictions.iter().map(|prediction| prediction + shift)),
                collective,
            )
            .into_flattened()
        });
        let of_row = |row: usize| {
            let (slope, bend) =
                ((above[row] - below[row]) / (2.0 * step), above[row] - 2.0 * at[row] + below[row]);
            // A bend that is only rounding is none.
            let bend = if bend.abs() < 16.0 * f64::EPSILON * (at[row].abs() + slope.abs() * step / DIFFERENCE)
            {
                0.0
            } else {
                bend
            };
            if self.groups.is_empty() { [slope, bend / step / step] } else { [at[row], slope] }
        };
        (0..predictions.len()).map(of_row).collect()
    }
}

impl Bare for Evaluator<'_> {
    fn begin(&self, start: f64, collective: &dyn Collective) {
        let values = self.evaluate([self.loss], &vec![start; self.rows.count()], collective);
        self.is_undefined.set(collective.any(values.iter().any(|[value]| !value.is_finite())));
    }

    fn differentiate(&self, predictions: &[f64], collective: &dyn Collective, out: Derivatives) {
        let derivatives = match self.is_approximate {
            true => self.differences(predictions, collective),
            false => self.evaluate([self.gradient, self.hessian], predictions, collective),
        };
        for ((gradient, hessian), own) in out.gradients.iter_mut().zip(&mut *out.hessians).zip(derivatives) {
            // A cusp, as that of |x|^1.5 at 0, has a gradient and no hessian.
            (*gradient, *hessian) = (own[0], if own[1].is_finite() { own[1] } else { 0.0 });
        }
    }

    fn check(&self) -> Result<(), Error> {
        let fault = "the --loss formula is not finite for some row at the first prediction; look for a division by 0, or a log or a root of a negative number";
        if self.is_undefined.get() { Err(Error::Plan(fault.to_owned())) } else { Ok(()) }
    }

    fn values(&self, predictions: &[f64], collective: &dyn Collective) -> Option<Vec<f64>> {
        Some(self.evaluate([self.loss], predictions, collective).into_flattened())
    }
}
