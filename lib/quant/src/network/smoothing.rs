//! SmoothQuant (Xiao et al., 2023): a few channels of a transformer's activations are so large that the others get
//! hardly any codes. Dividing them, and multiplying their weights, leaves the product as it was.
//!
//! Only outlying channels are touched. Raising the small ones too magnifies those that calibration seldom saw active.
//!
//! A layer that is tied to a table must keep its weights. Its input is centred instead, and the mean's exact product is
//! added back: the outliers before a language model's last layer are mostly constant.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Kind, Layer, Network, Scheme, Unit};
use crate::onnx::graph::{Additions, Index};
use crate::onnx::proto::{Node, Tensor};
use crate::onnx::tensor::transposed;

/// The share of channels that count as ordinary, and the power of the others' excess that goes to the weights.
const STRENGTHS: [(f32, f32); 4] = [(0.9, 0.5), (0.9, 0.8), (0.5, 0.5), (0.99, 0.8)];
/// Smoothing costs a node, so it must leave no more than this share of the error.
const WORTHWHILE: f32 = 0.7;

/// A divisor for each channel, by the name of a tensor.
type Divisors = BTreeMap<String, Vec<f32>>;

/// How a model is smoothed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Smoothing {
    /// By the tensor that is divided.
    pub divisors: Divisors,
    /// The mean of each channel of a tied layer's input, by that layer.
    pub centres: BTreeMap<String, Vec<f32>>,
}

impl Smoothing {
    pub fn is_empty(&self) -> bool {
        self.divisors.is_empty() && self.centres.is_empty()
    }
}

/// What calibration saw in each channel of a tensor.
#[derive(Default)]
pub struct Channels {
    pub extremes: Vec<[f32; 2]>,
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
}

impl Channels {
    fn divisors(&self, (ordinary, power): (f32, f32)) -> Vec<f32> {
        let peaks = Vec::from_iter(self.extremes.iter().map(|&[low, high]| high.max(-low)));
        let mut sorted = peaks.clone();
        sorted.sort_by(f32::total_cmp);
        let usual = sorted[((sorted.len() - 1) as f32 * ordinary) as usize].max(f32::MIN_POSITIVE);
        peaks.iter().map(|peak| (peak / usual).clamp(1.0, 1e6).powf(power)).collect()
    }

    /// In proportion to the squared error that rounding the input and the weights gives these layers, which have a
    /// row for each of the input's channels.
    fn error(&self, divisors: &[f32], layers: &[Vec<f32>]) -> f32 {
        let divided = self.extremes.iter().zip(divisors).map(|(ends, by)| ends.map(|end| end / by));
        let [low, high] = divided.fold([0.0_f32; 2], |all, [low, high]| [all[0].min(low), all[1].max(high)]);
        let spread: f32 =
            self.variances.iter().zip(divisors).map(|(variance, by)| variance / (by * by)).sum();
        let of_layer = |weights: &Vec<f32>| {
            let mut peaks = vec![0.0_f32; weights.len() / divisors.len()];
            let mut squares = 0.0;
            for (row, by) in weights.chunks(peaks.len()).zip(divisors) {
                peaks.iter_mut().zip(row).for_each(|(peak, weight)| *peak = peak.max(weight.abs() * by));
                squares += by * by * row.iter().map(|weight| weight * weight).sum::<f32>();
            }
            let steps: f32 = peaks.iter().map(|peak| (peak / 127.0).powi(2)).sum();
            ((high - low) / 255.0).powi(2) * squares + steps * spread
        };
        layers.iter().map(of_layer).sum()
    }
}

/// Its weights, with a row for each of its input's channels.
fn rows_by_input(node: &Node, layer: &Layer, index: &Index<'_>) -> Vec<f32> {
    let weights = index.floats(node.input_at(1)).unwrap_or_default();
    if layer.axis == 0 { transposed(&weights, layer.shape[0]) } else { weights }
}

/// The three nodes that do the work of a layer's `node` on an input less its `centre`.
fn centred(
    node: &Node,
    layer: &Layer,
    centre: &[f32],
    index: &Index<'_>,
    additions: &mut Additions,
) -> [Node; 3] {
    let mut offsets = vec![0.0_f32; layer.shape[layer.axis]];
    for (row, mean) in rows_by_input(node, layer, index).chunks(offsets.len()).zip(centre) {
        offsets.iter_mut().zip(row).for_each(|(offset, weight)| *offset += mean * weight);
    }
    let [centre, offsets] = [("centre", centre), ("offsets", &offsets)]
        .map(|(role, list)| additions.constant(&layer.name, role, Tensor::list(list)));
    let [input, output] = ["centred", "uncorrected"].map(|role| additions.name(&layer.name, role));
    let mut own = Node { output: vec![output.clone()], ..node.clone() };
    own.set_input(0, input.clone());
    [
        Node::new("Sub", &[node.input_at(0), &centre], &input),
        own,
        Node::new("Add", &[&output, &offsets], &node.output[0]),
    ]
}

impl Network {
    fn is_tied(&self, layer: &Layer) -> bool {
        self.tables.iter().any(|table| table.tied_layer.as_ref() == Some(&layer.name))
    }

    fn can_smooth(&self, layer: &Layer) -> bool {
        !layer.is_convolution && !layer.is_input_transposed && !self.is_tied(layer)
    }

    /// `seen` is by layer.
    pub fn best_smoothing(&self, seen: &HashMap<&str, Channels>) -> Smoothing {
        let tied = self.layers().filter(|(_, layer)| self.is_tied(layer) && !layer.is_input_transposed);
        let centres =
            tied.filter_map(|(_, layer)| Some((layer.name.clone(), seen.get(&*layer.name)?.means.clone())));
        let centres =
            centres.filter(|(_, means)| !means.is_empty() && means.iter().all(|mean| mean.is_finite()));
        Smoothing { divisors: self.best_divisors(seen), centres: centres.collect() }
    }

    /// For each input of layers that gains from them.
    fn best_divisors(&self, seen: &HashMap<&str, Channels>) -> Divisors {
        let index = Index::new(self.model.graph());
        let mut readers = BTreeMap::<&str, Vec<(&Unit, &Layer)>>::new();
        for (unit, layer) in self.layers().filter(|(_, layer)| self.can_smooth(layer)) {
            readers.entry(&unit.inputs[0]).or_default().push((unit, layer));
        }
        let best = |(input, layers): (&str, Vec<(&Unit, &Layer)>)| {
            let channels = seen.get(&*layers[0].1.name).filter(|channels| !channels.extremes.is_empty())?;
            let weights = Vec::from_iter(
                layers.iter().map(|(unit, layer)| rows_by_input(&index.graph.node[unit.node], layer, &index)),
            );
            let plain = channels.error(&vec![1.0; channels.extremes.len()], &weights);
            let rated = STRENGTHS
                .map(|strength| channels.divisors(strength))
                .map(|by| (channels.error(&by, &weights), by));
            let (error, divisors) = rated.into_iter().min_by(|one, other| one.0.total_cmp(&other.0))?;
            (error < WORTHWHILE * plain).then(|| (input.to_owned(), divisors))
        };
        readers.into_par_iter().filter_map(best).collect()
    }

    /// The same model, in which the layers whose inputs are quantised under `schemes` are smoothed; and its schemes.
    pub fn smoothed(&self, smoothing: &Smoothing, schemes: &[Scheme]) -> (Self, Vec<Scheme>) {
        let index = Index::new(self.model.graph());
        let layers = HashMap::<_, _>::from_iter(self.layers().map(|(unit, layer)| (unit.node, layer)));
        let mut additions = Additions::to(index.graph);
        let (mut nodes, mut new_schemes, mut means) = (Vec::new(), Vec::new(), BTreeMap::new());
        let mut divided = HashMap::new();
        for (at, (node, &scheme)) in index.graph.node.iter().zip(schemes).enumerate() {
            let centre =
                layers.get(&at).and_then(|&layer| Some((layer, smoothing.centres.get(&layer.name)?)));
            if let Some((layer, centre)) =
                centre.filter(|_| !matches!(scheme, Scheme::Float | Scheme::Fenced))
            {
                nodes.extend(centred(node, layer, centre, &index, &mut additions));
                new_schemes.extend([Scheme::Int8, scheme, Scheme::Int8]);
                means.insert(layer.name.clone(), vec![0.0; centre.len()]);
                continue;
            }
            let (input, mut node) = (node.input_at(0), node.clone());
            if let (Scheme::Int8 | Scheme::Dynamic, Some(layer), Some(by)) =
                (scheme, layers.get(&at), smoothing.divisors.get(input))
                && self.can_smooth(layer)
            {
                let smooth = divided.entry(input).or_insert_with(|| {
                    let factors = Tensor::list(&Vec::from_iter(by.iter().map(|by| by.recip())));
                    let (factors, smooth) =
                        (additions.constant(input, "factors", factors), additions.name(input, "smooth"));
                    nodes.push(Node::new("Mul", &[input, &factors], &smooth));
                    new_schemes.push(Scheme::Int8);
                    smooth
                });
                node.set_input(0, smooth.clone());
                let mut weights = index.floats(node.input_at(1)).unwrap_or_default();
                for (row, weights) in weights.chunks_mut(layer.shape[1]).enumerate() {
                    match layer.axis {
                        0 => weights.iter_mut().zip(by).for_each(|(weight, by)| *weight *= by),
                        _ => weights.iter_mut().for_each(|weight| *weight *= by[row]),
                    }
                }
                let weights =
                    additions.constant(node.input_at(1), "smooth", Tensor::of(&layer.shape, &weights));
                node.set_input(1, weights);
                means.insert(layer.name.clone(), by.iter().map(|by| by.recip()).collect());
            }
            nodes.push(node);
            new_schemes.push(scheme);
        }
        let mut model = self.model.clone();
        additions.apply(model.graph_mut(), nodes);
        let mut units = Unit::all(&Index::new(model.graph()));
        let renewed = units.iter_mut().filter(|unit| unit.layer().is_some());
        renewed.zip(self.layers()).for_each(|(unit, (_, layer))| {
            if let Kind::Layer(own) = &mut unit.kind {
                own.name.clone_from(&layer.name);
            }
        });
        (Self { model, units, tables: self.tables.clone(), mean_factors: means }, new_schemes)
    }
}
