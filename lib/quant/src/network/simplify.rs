//! Edits that leave a float model's results as they are, and bring its layers into the one form that is quantised.

use std::collections::HashSet;

use crate::onnx::graph::{Additions, Index};
use crate::onnx::opset::Ranks;
use crate::onnx::proto::{Graph, Node, Tensor};

/// Makes every weight a constant of its own, however the exporter wrote it.
pub fn gather_constants(graph: &mut Graph) {
    // An initializer that is also an input could be overridden, so a runtime would not treat it as constant.
    let initialised: HashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
    graph.input.retain(|input| !initialised.contains(&*input.name));
    loop {
        let index = Index::new(graph);
        let fold = |node: &Node| {
            let name = node.sole_output().filter(|name| !index.is_output(name))?.to_owned();
            Some(Tensor { name, ..constant_made_by(node, &index)? })
        };
        let folded: Vec<Option<Tensor>> = graph.node.iter().map(fold).collect();
        if folded.iter().all(Option::is_none) {
            return;
        }
        let mut stays = folded.iter().map(Option::is_none);
        graph.node.retain(|_| stays.next() == Some(true));
        graph.initializer.extend(folded.into_iter().flatten());
    }
}

fn constant_made_by(node: &Node, index: &Index<'_>) -> Option<Tensor> {
    match node.operator() {
        "Constant" => node.find("value")?.t.clone(),
        "Identity" => index.constant(node.input_at(0)).cloned(),
        "Transpose" if node.find("perm").is_none_or(|order| order.ints == [1, 0]) => {
            let [rows, columns] = index.float_shape(node.input_at(0))?[..] else { return None };
            let values = index.floats(node.input_at(0))?;
            let turned: Vec<f32> =
                (0..values.len()).map(|at| values[at % rows * columns + at / rows]).collect();
            Some(Tensor::of(&[columns, rows], &turned))
        }
        _ => None,
    }
}

/// The constant that the sole reader of `node`'s output adds to each of its `channels`, which lie before
/// `trailing` further axes: that reader's place, and the constant's place among its inputs.
pub fn added_bias(
    node: &Node,
    channels: usize,
    trailing: usize,
    index: &Index<'_>,
) -> Option<(usize, usize)> {
    let (at, add) = index.sole_reader(node.sole_output()?).filter(|(_, add)| add.operator() == "Add")?;
    let is_bias = |shape: Vec<usize>| {
        let along = shape.len().checked_sub(trailing + 1).map(|axis| shape[axis]);
        along == Some(channels) && shape.iter().product::<usize>() == channels && shape.len() <= trailing + 2
    };
    add.sole_output()?;
    Some((at, (0..2).find(|&place| index.float_shape(add.input_at(place)).is_some_and(is_bias))?))
}

/// The inputs of products that would become a Gemm if they were matrices.
pub fn wanted_ranks(graph: &Graph) -> Vec<&str> {
    let index = Index::new(graph);
    let has_weights =
        |node: &&Node| node.operator() == "MatMul" && index.constant(node.input_at(1)).is_some();
    graph.node.iter().filter(has_weights).map(|node| node.input_at(0)).collect()
}

/// Folds into each layer the bias and the batch normalisation that follow it, and a Gemm's factors.
pub fn fold_into_layers(graph: &mut Graph, ranks: &Ranks) {
    loop {
        let (index, mut additions) = (Index::new(graph), Additions::to(graph));
        let (mut nodes, mut absorbed, mut has_changed) = (Vec::new(), HashSet::new(), false);
        for (at, node) in graph.node.iter().enumerate() {
            let mut folder = Folder { index: &index, additions: &mut additions, node };
            let folded = match node.operator() {
                _ if absorbed.contains(&at) => continue,
                "Conv" => folder.convolution(),
                "MatMul" if ranks.get(node.input_at(0)) == Some(&2) => folder.matrix_product(),
                "Gemm" => folder.gemm().map(|plain| (plain, at)),
                _ => None,
            };
            has_changed |= folded.is_some();
            absorbed.extend(folded.as_ref().map(|(_, follower)| *follower));
            nodes.push(folded.map_or_else(|| node.clone(), |(layer, _)| layer));
        }
        additions.apply(graph, nodes);
        if !has_changed {
            return;
        }
    }
}

struct Folder<'a> {
    index: &'a Index<'a>,
    additions: &'a mut Additions,
    node: &'a Node,
}

impl Folder<'_> {
    fn bias_of(&self, channels: usize) -> Option<Vec<f32>> {
        match self.node.input_at(2) {
            "" => Some(vec![0.0; channels]),
            name => self.index.floats(name).filter(|bias| bias.len() == channels),
        }
    }

    fn replace(&mut self, layer: &mut Node, place: usize, role: &str, tensor: Tensor) {
        let name = self.additions.constant(&layer.output[0], role, tensor);
        layer.set_input(place, name);
    }

    /// The layer with its follower in it, and that follower's place.
    fn convolution(&mut self) -> Option<(Node, usize)> {
        let (node, index) = (self.node, self.index);
        let shape = index.float_shape(node.input_at(1)).filter(|shape| shape.len() > 2)?;
        let (at, follower) = index.sole_reader(node.sole_output()?)?;
        let mut layer = Node { output: vec![follower.sole_output()?.to_owned()], ..node.clone() };
        let mut bias = self.bias_of(shape[0])?;
        if let Some((_, place)) = added_bias(node, shape[0], shape.len() - 2, index) {
            bias.iter_mut()
                .zip(index.floats(follower.input_at(place))?)
                .for_each(|(bias, more)| *bias += more);
        } else if follower.operator() == "BatchNormalization" && follower.integer("spatial") != Some(0) {
            let per_channel =
                |place| index.floats(follower.input_at(place)).filter(|all| all.len() == shape[0]);
            let (gain, shift, mean, variance) =
                (per_channel(1)?, per_channel(2)?, per_channel(3)?, per_channel(4)?);
            let mut weights = index.floats(node.input_at(1))?;
            for (channel, filter) in weights.chunks_mut(shape[1..].iter().product()).enumerate() {
                let factor =
                    gain[channel] / (variance[channel] + follower.float("epsilon").unwrap_or(1e-5)).sqrt();
                filter.iter_mut().for_each(|weight| *weight *= factor);
                bias[channel] = (bias[channel] - mean[channel]) * factor + shift[channel];
            }
            self.replace(&mut layer, 1, "weight", Tensor::of(&shape, &weights));
        } else {
            return None;
        }
        self.replace(&mut layer, 2, "bias", Tensor::list(&bias));
        Some((layer, at))
    }

    /// The runtime makes a Gemm of this pair by itself, but then finds a float bias and runs it in float.
    fn matrix_product(&mut self) -> Option<(Node, usize)> {
        let [_, channels] = self.index.float_shape(self.node.input_at(1))?[..] else { return None };
        let (at, place) = added_bias(self.node, channels, 0, self.index)?;
        let add = &self.index.graph.node[at];
        let mut layer = Node { op_type: "Gemm".to_owned(), output: add.output.clone(), ..self.node.clone() };
        layer.set_input(2, add.input_at(place).to_owned());
        Some((layer, at))
    }

    /// Without factors, and with a plain list for its bias.
    fn gemm(&mut self) -> Option<Node> {
        let (mut layer, index) = (self.node.clone(), self.index);
        layer.sole_output()?;
        let shape = index.float_shape(layer.input_at(1)).filter(|shape| shape.len() == 2)?;
        let channels = shape[usize::from(layer.integer("transB").unwrap_or(0) == 0)];
        let [alpha, beta] = ["alpha", "beta"].map(|name| layer.take(name).map_or(1.0, |factor| factor.f()));
        let bias_shape = if layer.input_at(2).is_empty() {
            vec![channels]
        } else {
            index.float_shape(layer.input_at(2))?
        };
        let bias = match bias_shape[..] {
            [length] if length == channels && [alpha, beta] == [1.0; 2] => return None,
            [length] | [1, length] if length == channels => self.bias_of(channels)?,
            [] | [1] | [1, 1] => self.bias_of(1)?.repeat(channels),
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
