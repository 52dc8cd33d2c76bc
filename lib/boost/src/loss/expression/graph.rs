//! A formula as a graph in which equal parts are one node, and its derivatives as more nodes of that graph.

use std::collections::HashMap;

/// A node's place in its graph. Its arguments come before it.
pub type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Abs,
    Sign,
    Exp,
    Log,
    Log1p,
    Sqrt,
    Tanh,
    Sinh,
    Cosh,
    Sigmoid,
    /// `log(cosh(x))`, whose `cosh` alone would overflow at errors above 710.
    LogCosh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    /// 1 or 0.
    Less,
    /// 1 or 0.
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a number.
    Constant(u64),
    Prediction,
    Target,
    Weight,
    Column(usize),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second where the first is not 0, and else the third. What is not chosen may be NaN.
    Choice(Id, Id, Id),
    /// The sum of a node over the row's group, in the way with this number.
    Sum(Id, usize),
}

impl Unary {
    #[inline(always)]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Abs => x.abs(),
            Self::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
            Self::Exp => libm::exp(x),
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Sqrt => x.sqrt(),
            Self::Tanh => libm::tanh(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Sigmoid => (1.0 + libm::exp(-x)).recip(),
            Self::LogCosh if x.abs() < 20.0 => {
                libm::log1p(2.0 * Binary::Power.apply(libm::sinh(x / 2.0), 2.0))
            }
            Self::LogCosh => x.abs() - std::f64::consts::LN_2,
        }
    }
}

impl Binary {
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power if b == 2.0 => a * a,
            Self::Power => libm::pow(a, b),
            Self::Less => f64::from(a < b),
            Self::Equal => f64::from(a == b),
        }
    }
}

impl Node {
    pub fn arguments(self) -> impl Iterator<Item = Id> {
        let (all, count) = match self {
            Self::Unary(_, a) | Self::Sum(a, _) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Choice(a, b, c) => ([a, b, c], 3),
            _ => ([0; 3], 0),
        };
        all.into_iter().take(count)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Whether each node changes with the predictions.
    pub varies: Vec<bool>,
    known: HashMap<Node, Id>,
}

impl Graph {
    pub fn constant(&mut self, value: f64) -> Id {
        self.add(Node::Constant(value.to_bits()))
    }

    fn value(&self, id: Id) -> Option<f64> {
        if let Node::Constant(bits) = self.nodes[id] { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn unary(&mut self, operation: Unary, x: Id) -> Id {
        match (operation, self.nodes[x]) {
            (_, Node::Constant(bits)) => self.constant(operation.apply(f64::from_bits(bits))),
            (Unary::Log, Node::Unary(Unary::Cosh, inner)) => self.add(Node::Unary(Unary::LogCosh, inner)),
            _ => self.add(Node::Unary(operation, x)),
        }
    }

    pub fn binary(&mut self, operation: Binary, a: Id, b: Id) -> Id {
        use Binary::{Add, Divide, Multiply, Power, Subtract};
        match (operation, self.value(a), self.value(b)) {
            (_, Some(a), Some(b)) => self.constant(operation.apply(a, b)),
            (Add, Some(0.0), _) | (Multiply, Some(1.0), _) | (Multiply, _, Some(0.0)) => b,
            (Add | Subtract, _, Some(0.0))
            | (Multiply | Divide | Power, _, Some(1.0))
            | (Multiply | Divide, Some(0.0), _) => a,
            (Power, _, Some(0.0)) => self.constant(1.0),
            _ => self.add(Node::Binary(operation, a, b)),
        }
    }

    pub fn add(&mut self, node: Node) -> Id {
        match node {
            Node::Choice(_, yes, no) if yes == no => yes,
            Node::Sum(term, _) if self.value(term) == Some(0.0) => term,
            _ => *self.known.entry(node).or_insert_with(|| {
                self.varies
                    .push(node == Node::Prediction || node.arguments().any(|argument| self.varies[argument]));
                self.nodes.push(node);
                self.nodes.len() - 1
            }),
        }
    }

    /// `change` times the derivative of node `id` by its argument number `at`. A sum's is the sum of `change`,
    /// in either direction of the chain rule, as each row of a group moves the sum of every row of that group.
    fn carry(&mut self, id: Id, at: usize, change: Id) -> Id {
        use Binary::{Add, Divide, Multiply};
        let [zero, one] = [0.0, 1.0].map(|value| self.constant(value));
        let (operation, factor) = match (self.nodes[id], at) {
            (Node::Sum(_, way), _) => return self.add(Node::Sum(change, way)),
            (Node::Choice(test, ..), 1) => return self.add(Node::Choice(test, change, zero)),
            (Node::Choice(test, ..), 2) => return self.add(Node::Choice(test, zero, change)),
            (Node::Unary(Unary::Log, x), _) | (Node::Binary(Divide, _, x), 0) => (Divide, x),
            (Node::Unary(Unary::Log1p, x), _) => (Divide, self.binary(Add, one, x)),
            (Node::Unary(Unary::Sqrt, _), _) => (Divide, self.binary(Add, id, id)),
            _ => (Multiply, self.slope(id, at)),
        };
        let product = self.binary(operation, change, factor);
        // The branch that a choice did not take passes on no change, even where its own slope is not finite.
        match self.nodes[change] {
            Node::Choice(test, yes, no) if yes == zero || no == zero => self.add(Node::Choice(
                test,
                if yes == zero { zero } else { product },
                if no == zero { zero } else { product },
            )),
            _ => product,
        }
    }

    /// The derivative of node `id` by its argument number `at`, for the nodes that [`Graph::carry`] multiplies by.
    fn slope(&mut self, id: Id, at: usize) -> Id {
        use Binary::{Add, Divide, Multiply, Power, Subtract};
        let [zero, one] = [0.0, 1.0].map(|value| self.constant(value));
        match (self.nodes[id], at) {
            (Node::Binary(Add, ..), _) | (Node::Binary(Subtract, ..), 0) => one,
            (Node::Binary(Subtract, ..), _) => self.constant(-1.0),
            (Node::Binary(Multiply, a, b), _) => [b, a][at],
            (Node::Binary(Divide, _, b), _) => {
                let ratio = self.binary(Divide, id, b);
                self.binary(Subtract, zero, ratio)
            }
            (Node::Binary(Power, a, b), 0) => {
                let lower = self.binary(Subtract, b, one);
                let power = self.binary(Power, a, lower);
                self.binary(Multiply, b, power)
            }
            (Node::Binary(Power, a, _), _) => {
                let log = self.unary(Unary::Log, a);
                self.binary(Multiply, id, log)
            }
            (Node::Unary(Unary::Abs, x), _) => self.unary(Unary::Sign, x),
            (Node::Unary(Unary::Exp, _), _) => id,
            (Node::Unary(Unary::LogCosh, x), _) => self.unary(Unary::Tanh, x),
            (Node::Unary(Unary::Sinh, x), _) => self.unary(Unary::Cosh, x),
            (Node::Unary(Unary::Cosh, x), _) => self.unary(Unary::Sinh, x),
            (Node::Unary(operation @ (Unary::Tanh | Unary::Sigmoid), _), _) => {
                let square = self.binary(Multiply, id, id);
                self.binary(Subtract, if operation == Unary::Tanh { one } else { id }, square)
            }
            _ => zero,
        }
    }

    /// The derivative of the sum of all rows' `loss` by each row's own prediction: the chain rule, backwards.
    pub fn gradient(&mut self, loss: Id) -> Id {
        let (prediction, zero) = (self.add(Node::Prediction), self.constant(0.0));
        let mut changes = vec![zero; self.nodes.len()];
        changes[loss] = self.constant(1.0);
        for id in (0..=loss).rev() {
            for (at, argument) in self.nodes[id].arguments().enumerate() {
                if self.varies[argument] && changes[id] != zero {
                    let carried = self.carry(id, at, changes[id]);
                    changes[argument] = self.binary(Binary::Add, changes[argument], carried);
                }
            }
        }
        changes[prediction]
    }

    /// How fast `value` changes when all predictions rise together: the chain rule, forwards.
    pub fn drift(&mut self, value: Id) -> Id {
        let mut changes: Vec<Id> = Vec::new();
        for id in 0..=value {
            let mut change = self.constant(f64::from(self.nodes[id] == Node::Prediction));
            for (at, argument) in self.nodes[id].arguments().enumerate() {
                if self.varies[argument] {
                    let carried = self.carry(id, at, changes[argument]);
                    change = self.binary(Binary::Add, change, carried);
                }
            }
            changes.push(change);
        }
        changes[value]
    }
}
