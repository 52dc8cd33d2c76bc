//! Finds attention from its Softmax outwards, and writes it as MultiHeadAttention.

use std::collections::HashMap;

use crate::onnx::graph::{Additions, Index};
use crate::onnx::proto::{Node, Tensor};

/// From positions by heads to heads by positions, and back.
const SWAP_HEADS: [i64; 4] = [0, 2, 1, 3];
/// In place of minus infinity, so that a row that is wholly masked gives no NaN.
const LOWEST_BIAS: f32 = -1e30;

pub struct Attention<'a> {
    /// Queries, keys and values, before they are split into heads.
    inputs: [&'a str; 3],
    /// The queries, after.
    pub by_head: &'a str,
    scale: f32,
    /// What is added to the scores.
    mask: Option<&'a str>,
    /// Whether the graph turns NaN weights into zeros.
    guards_rows: bool,
    /// Whether queries and keys come from one sequence.
    is_of_itself: bool,
    pub output: &'a str,
}

fn made_by<'a>(operator: &str, name: &str, index: &Index<'a>) -> Option<&'a Node> {
    index.producer(name).filter(|node| node.operator() == operator)
}

fn transposes(node: &Node, order: [i64; 4]) -> bool {
    node.operator() == "Transpose" && node.find("perm").is_some_and(|own| own.ints == order)
}

/// What `name` is a constant multiple of. That factor goes into `scale`.
fn unscaled<'a>(mut name: &'a str, scale: &mut f32, index: &Index<'a>) -> &'a str {
    while let Some(node) = index.producer(name) {
        let (factor, place) = match (node.operator(), [0, 1].map(|place| index.scalar(node.input_at(place))))
        {
            ("Mul", [_, Some(factor)]) => (factor, 0),
            ("Mul", [Some(factor), _]) => (factor, 1),
            ("Div", [_, Some(divisor)]) => (divisor.recip(), 0),
            _ => break,
        };
        *scale *= factor;
        name = node.input_at(place);
    }
    name
}

/// The Reshape into heads that gives `name` after these transpositions, of which the last comes first.
fn split<'a>(name: &'a str, orders: &[[i64; 4]], index: &Index<'a>) -> Option<&'a Node> {
    let undo = |name, &order| Some(index.producer(name).filter(|node| transposes(node, order))?.input_at(0));
    made_by("Reshape", orders.iter().try_fold(name, undo)?, index)
}

/// The one node that uses the values of `node`'s output.
fn next<'a>(node: &Node, index: &Index<'a>) -> Option<&'a Node> {
    let mut readers =
        index.readers(node.sole_output()?).filter(|reader| !matches!(reader.operator(), "Shape" | "IsNaN"));
    readers.next().filter(|_| readers.next().is_none())
}

/// The input of the layer that `name` comes from.
fn origin<'a>(name: &'a str, index: &Index<'a>) -> Option<&'a str> {
    let variable = |node: &'a Node| node.input.iter().find(|input| index.constant(input).is_none());
    let mut makers = std::iter::successors(index.producer(name), |node| index.producer(variable(node)?));
    Some(makers.find(|node| matches!(node.operator(), "MatMul" | "Gemm"))?.input_at(0))
}

impl<'a> Attention<'a> {
    pub fn around(softmax: &'a Node, index: &Index<'a>) -> Option<Self> {
        (softmax.operator() == "Softmax" && matches!(softmax.integer("axis"), None | Some(-1 | 3)))
            .then_some(())?;
        let product_of = |scores: &'a str| {
            let mut scale = 1.0;
            Some((made_by("MatMul", unscaled(scores, &mut scale, index), index)?, scale))
        };
        let ((product, mut scale), mask) = match made_by("Add", softmax.input_at(0), index) {
            Some(add) => [0, 1]
                .into_iter()
                .find_map(|at| Some((product_of(add.input_at(at))?, Some(add.input_at(1 - at)))))?,
            None => (product_of(softmax.input_at(0))?, None),
        };
        let queries = split(unscaled(product.input_at(0), &mut scale, index), &[SWAP_HEADS], index)?;
        let keys = unscaled(product.input_at(1), &mut scale, index);
        let keys = split(keys, &[[0, 2, 3, 1]], index)
            .or_else(|| split(keys, &[[0, 1, 3, 2], SWAP_HEADS], index))?;

        let (mut mixing, mut guards_rows) = (next(softmax, index)?, false);
        while mixing.operator() != "MatMul" {
            let is_guard =
                mixing.operator() == "Where" && made_by("IsNaN", mixing.input_at(0), index).is_some();
            (is_guard || matches!(mixing.operator(), "Cast" | "Identity")).then_some(())?;
            (mixing, guards_rows) = (next(mixing, index)?, guards_rows || is_guard);
        }
        let values = split(mixing.input_at(1), &[SWAP_HEADS], index)?;
        let after = next(mixing, index)?;
        let after = if after.operator() == "Reshape" { next(after, index)? } else { after };
        let joined = next(after, index)
            .filter(|node| transposes(after, SWAP_HEADS) && node.operator() == "Reshape")?;
        let inputs = [queries, keys, values].map(|node| node.input_at(0));
        let is_of_itself = origin(inputs[0], index).is_some_and(|own| Some(own) == origin(inputs[1], index));
        let (by_head, output) = (queries.sole_output()?, joined.sole_output()?);
        // The operator reads a scale of 0 as none.
        scale.is_normal().then_some(Self { inputs, by_head, scale, mask, guards_rows, is_of_itself, output })
    }

    /// The operator takes a mask only with a row for each query. `masks` has those that attention to itself can share.
    pub fn fused(
        &self,
        heads: usize,
        additions: &mut Additions,
        masks: &mut HashMap<(&'a str, bool), String>,
    ) -> Vec<Node> {
        let mut nodes = Vec::new();
        let mut widen = |mask: &str| {
            let mut names = |role| additions.name(self.output, role);
            let [shapes, lengths] = ["shape", "length"].map(|role| [(); 2].map(|()| names(role)));
            let [shape, bounded, wide] = ["mask_shape", "bounded_mask", "mask"].map(names);
            let mut constant = |role, tensor| additions.constant(self.output, role, tensor);
            let [second, ones] = [("axis", &[1_i64][..]), ("ones", &[1, 1])]
                .map(|(role, list)| constant(role, Tensor::list(list)));
            for side in 0..2 {
                nodes.push(Node::new("Shape", &[self.inputs[side]], &shapes[side]));
                nodes.push(Node::new("Gather", &[&shapes[side], &second], &lengths[side]));
            }
            nodes.push(
                Node::new("Concat", &[&ones, &lengths[0], &lengths[1]], &shape).with_integer("axis", 0),
            );
            if self.guards_rows {
                nodes.push(Node::new(
                    "Max",
                    &[mask, &constant("lowest", Tensor::scalar(LOWEST_BIAS))],
                    &bounded,
                ));
            }
            nodes.push(Node::new("Expand", &[if self.guards_rows { &bounded } else { mask }, &shape], &wide));
            wide
        };
        let mask = self.mask.map(|mask| match self.is_of_itself {
            true => masks.entry((mask, self.guards_rows)).or_insert_with(|| widen(mask)).clone(),
            false => widen(mask),
        });
        let mut node = Node::of_runtime("MultiHeadAttention", &self.inputs, self.output)
            .with_integer("num_heads", heads as i64);
        mask.into_iter().for_each(|mask| node.set_input(5, mask));
        node.set_float("scale", self.scale);
        nodes.push(node);
        nodes
    }
}
