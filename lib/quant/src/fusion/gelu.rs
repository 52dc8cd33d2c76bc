//! Finds GELU by its values, as every exporter spells it in another way.

use std::collections::HashMap;
use std::f64::consts::{FRAC_1_SQRT_2, PI};

use crate::onnx::graph::Index;
use crate::onnx::proto::Node;

const POINTS: [f64; 7] = [-40.0, -2.7, -0.8, 0.0, 0.3, 1.9, 40.0];
/// The exact function and the one with tanh differ by twenty times this.
const TOLERANCE: f64 = 2e-5;

/// A tensor whose every value is the same function of one value of `root`.
#[derive(Clone, Copy)]
struct Curve<'a> {
    /// None for a constant.
    root: Option<&'a str>,
    values: [f64; POINTS.len()],
}

fn exact(x: f64) -> f64 {
    0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2))
}

fn with_tanh(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

fn curve_of<'a>(node: &'a Node, curves: &HashMap<&str, Curve<'a>>, index: &Index<'_>) -> Option<Curve<'a>> {
    let function: fn(f64, f64) -> f64 = match node.operator() {
        "Add" => |one, other| one + other,
        "Mul" => |one, other| one * other,
        "Div" => |one, other| one / other,
        "Pow" => f64::powf,
        "Erf" => |x, _| libm::erf(x),
        "Tanh" => |x, _| x.tanh(),
        "Gelu" if node.text("approximate") == Some(b"tanh") => |x, _| with_tanh(x),
        "Gelu" => |x, _| exact(x),
        _ => return None,
    };
    let operand = |name: &'a String| match index.scalar(name) {
        Some(value) => Curve { root: None, values: POINTS.map(|_| value.into()) },
        None => curves.get(&**name).copied().unwrap_or(Curve { root: Some(name), values: POINTS }),
    };
    let (one, other) = (operand(node.input.first()?), operand(node.input.last()?));
    let root = one.root.or(other.root);
    let values = std::array::from_fn(|at| function(one.values[at], other.values[at]));
    other.root.is_none_or(|own| Some(own) == root).then_some(Curve { root, values })
}

/// The runtime's node for each.
pub fn find(index: &Index<'_>) -> Vec<Node> {
    let (mut curves, mut found) = (HashMap::new(), Vec::new());
    for node in &index.graph.node {
        let Some((output, curve)) = node.sole_output().zip(curve_of(node, &curves, index)) else { continue };
        let follows = |function: fn(f64) -> f64| {
            POINTS.iter().zip(curve.values).all(|(&x, y)| (function(x) - y).abs() < TOLERANCE)
        };
        match curve.root {
            Some(input) if follows(exact) => found.push(Node::of_runtime("Gelu", &[input], output)),
            Some(input) if follows(with_tanh) => found.push(Node::of_runtime("FastGelu", &[input], output)),
            _ => _ = curves.insert(output, curve),
        }
    }
    found
}
