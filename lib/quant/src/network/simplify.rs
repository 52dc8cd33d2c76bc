//! Edits that leave a float model's results as they are, and bring its layers into the one form that is quantised.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::onnx::graph::{Additions, Index};
use crate::onnx::opset::Ranks;
use crate::onnx::proto::{Graph, Node, Tensor};
use crate::onnx::tensor::transposed;

/// An initializer that is also an input could be overridden, so a runtime would not treat it as constant.
pub fn drop_constant_inputs(graph: &mut Graph, in_subgraphs: bool) {
    let initialised: HashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
    graph.input.retain(|input| !initialised.contains(&*input.name));
    for inner in graph.node.iter_mut().filter(|_| in_subgraphs).flat_map(Node::subgraphs_mut) {
        drop_constant_inputs(inner, true);
    }
}

/// Makes every weight of a sorted graph a constant of its own, however the exporter wrote it.
pub fn gather_constants(graph: &mut Graph) {
    let outputs: HashSet<&str> = graph.output.iter().map(|output| &*output.name).collect();
    let constants = &mut graph.initializer;
    let mut places: HashMap<String, usize> =
        constants.iter().map(|tensor| tensor.name.clone()).zip(0..).collect();
    graph.node.retain(|node| {
        let Some(name) = node.sole_output().filter(|name| !outputs.contains(name)) else { return true };
        let input = places.get(node.input_at(0)).map(|&place| &constants[place]);
        let Some(tensor) = constant_made_by(node, input) else { return true };
        places.insert(name.to_owned(), constants.len());
        constants.push(Tensor { name: name.to_owned(), ..tensor });
        false
    });
}

fn constant_made_by(node: &Node, input: Option<&Tensor>) -> Option<Tensor> {
    match node.operator() {
        "Constant" => node.find("value")?.t.clone(),
        "Identity" => input.cloned(),
        "Transpose" if node.find("perm").is_none_or(|order| order.ints == [1, 0]) => {
            let [rows, columns] = input?.float_shape()?[..] else { return None };
            Some(Tensor::of(&[columns, rows], &transposed(&input?.floats()?, rows)))
        }
        _ => None,
    }
}

/// An Add of one constant to each channel of a layer's output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddedBias {
    /// The Add's place in the graph.
    pub node: usize,
    pub constant: String,
}

/// What the sole reader of `node`'s output adds to each of its `channels`, which lie before `trailing` further axes.
pub fn added_bias(node: &Node, channels: usize, trailing: usize, index: &Index<'_>) -> Option<AddedBias> {
    let (at, add) = index.sole_reader(node.sole_output()?).filter(|(_, add)| add.operator() == "Add")?;
    let is_bias = |shape: Vec<usize>| {
        let along = shape.len().checked_sub(trailing + 1).map(|axis| shape[axis]);
        along == Some(channels) && shape.iter().product::<usize>() == channels && shape.len() <= trailing + 2
    };
    add.sole_output()?;
    let constant = add.input.iter().take(2).find(|input| index.float_shape(input).is_some_and(is_bias))?;
    Some(AddedBias { node: at, constant: constant.clone() })
}

/// The inputs of products that would become a Gemm if they were matrices.
pub fn wanted_ranks(graph: &Graph) -> Vec<&str> {
    let index = Index::new(graph);
    let has_weights =
        |node: &&Node| node.operator() == "MatMul" && index.constant(node.input_at(1)).is_some();
    graph.node.iter().filter(has_weights).map(|node| node.input_at(0)).collect()
}

/// Folds into each layer the bias and the batch normalisation that follow it, and a Gemm's factors.
pub fn fold_into_layers(graph: &mut Graph, ranks: &Ranks, unfolded: &BTreeSet<String>) {
    loop {
        let index = &Index::new(graph);
        let mut folder =
            Folder { index, additions: Additions::to(graph), unfolded, absorbed: HashSet::new() };
        let mut nodes = Vec::new();
        let mut has_changed = false;
        for (at, node) in graph.node.iter().enumerate() {
            let folded = match node.operator() {
                _ if folder.absorbed.contains(&at) => continue,
                "Conv" => folder.convolution(node.clone()),
                "MatMul" if ranks.get(node.input_at(0)) == Some(&2) => folder.matrix_product(node),
                "Gemm" => folder.gemm(node.clone()),
                _ => None,
            };
            has_changed |= folded.is_some();
            nodes.push(folded.unwrap_or_else(|| node.clone()));
        }
        folder.additions.apply(graph, nodes);
        if !has_changed {
            return;
        }
    }
}

/// Each fold gives the new layer, or `None` if there is nothing to fold.
struct Folder<'a> {
    index: &'a Index<'a>,
    additions: Additions,
    unfolded: &'a BTreeSet<String>,
    /// The places of the nodes that are now part of a layer.
    absorbed: HashSet<usize>,
}

impl Folder<'_> {
    fn bias_of(&self, layer: &Node, channels: usize) -> Option<Vec<f32>> {
        match layer.input_at(2) {
            "" => Some(vec![0.0; channels]),
            name => self.index.floats(name).filter(|bias| bias.len() == channels),
        }
    }

    fn replace(&mut self, layer: &mut Node, place: usize, role: &str, tensor: Tensor) {
        let name = self.additions.constant(&layer.output[0], role, tensor);
        layer.set_input(place, name);
    }

    fn foldable_output<'n>(&self, node: &'n Node) -> Option<&'n str> {
        node.sole_output().filter(|&name| !self.unfolded.contains(name))
    }

    fn convolution(&mut self, mut layer: Node) -> Option<Node> {
        let index = self.index;
        let shape = index.float_shape(layer.input_at(1)).filter(|shape| shape.len() > 2)?;
        let mut bias = self.bias_of(&layer, shape[0])?;
        let mut factors = None;
        let mut followers = Vec::new();
        while let Some((at, follower)) = layer.sole_output().and_then(|name| index.sole_reader(name)) {
            let Some(output) = self.foldable_output(follower) else { break };
            if let Some(added) = added_bias(&layer, shape[0], shape.len() - 2, index) {
                bias.iter_mut().zip(index.floats(&added.constant)?).for_each(|(bias, more)| *bias += more);
            } else if let Some([gain, shift, mean, variance]) = self.normalisation(follower, shape[0]) {
                let epsilon = follower.float("epsilon").unwrap_or(1e-5);
                for (channel, total) in factors.get_or_insert(vec![1.0; shape[0]]).iter_mut().enumerate() {
                    let factor = gain[channel] / (variance[channel] + epsilon).sqrt();
                    *total *= factor;
                    bias[channel] = (bias[channel] - mean[channel]) * factor + shift[channel];
                }
            } else {
                break;
            }
            layer.output = vec![output.to_owned()];
            followers.push(at);
        }
        followers.first()?;
        if let Some(factors) = factors {
            let mut weights = index.floats(layer.input_at(1))?;
            for (filter, factor) in weights.chunks_mut(shape[1..].iter().product()).zip(factors) {
                filter.iter_mut().for_each(|weight| *weight *= factor);
            }
            self.replace(&mut layer, 1, "weight", Tensor::of(&shape, &weights));
        }
        self.replace(&mut layer, 2, "bias", Tensor::list(&bias));
        self.absorbed.extend(followers);
        Some(layer)
    }

    /// The constants of a batch normalisation, if `node` is one that has them for each channel.
    fn normalisation(&self, node: &Node, channels: usize) -> Option<[Vec<f32>; 4]> {
        let per_channel = |place| self.index.floats(node.input_at(place)).filter(|all| all.len() == channels);
        (node.operator() == "BatchNormalization" && node.integer("spatial") != Some(0)).then_some(())?;
        Some([per_channel(1)?, per_channel(2)?, per_channel(3)?, per_channel(4)?])
    }

    /// The runtime makes a Gemm of this pair by itself, but then finds a float bias and runs it in float.
    fn matrix_product(&mut self, product: &Node) -> Option<Node> {
        let [_, channels] = self.index.float_shape(product.input_at(1))?[..] else { return None };
        let added = added_bias(product, channels, 0, self.index)?;
        let add = &self.index.graph.node[added.node];
        self.foldable_output(add)?;
        let mut layer = Node { op_type: "Gemm".to_owned(), output: add.output.clone(), ..product.clone() };
        layer.set_input(2, added.constant);
        self.absorbed.insert(added.node);
        Some(layer)
    }

    /// Without factors, and with a plain list for its bias.
    fn gemm(&mut self, mut layer: Node) -> Option<Node> {
        let index = self.index;
        self.foldable_output(&layer)?;
        let shape = index.float_shape(layer.input_at(1)).filter(|shape| shape.len() == 2)?;
        let channels = shape[usize::from(layer.integer("transB").unwrap_or(0) == 0)];
        let [alpha, beta] = ["alpha", "beta"].map(|name| layer.take(name).map_or(1.0, |factor| factor.f()));
        let bias_shape = match layer.input_at(2) {
            "" => vec![channels],
            name => index.float_shape(name)?,
        };
        let bias = match bias_shape[..] {
            [length] if length == channels && [alpha, beta] == [1.0; 2] => return None,
            [length] | [1, length] if length == channels => self.bias_of(&layer, channels)?,
            [] | [1] | [1, 1] => self.bias_of(&layer, 1)?.repeat(channels),
            _ => return None,
        };
        let times =
            |factor: f32, values: Vec<f32>| Vec::from_iter(values.into_iter().map(|value| value * factor));
        let weights = times(alpha, index.floats(layer.input_at(1))?);
        self.replace(&mut layer, 1, "weight", Tensor::of(&shape, &weights));
        self.replace(&mut layer, 2, "bias", Tensor::list(&times(beta, bias)));
        Some(layer)
    }
}
