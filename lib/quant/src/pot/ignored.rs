//! POT's `ignored`: the nodes that a user wants in float.
//!
//! As in POT, a scope names any node, and an operation matches the nodes of its type that have all of its attributes.

use std::collections::{BTreeSet, HashSet};

use muster_formats::jsonl::Object;
use muster_formats::{spelling, text};
use serde::Deserialize;
use serde_json::Value;

use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::{Error, Mismatch, Quantiser, Result};

/// OpenVINO's types, and the operators that they stand for besides any of the same name. POT reads a
/// GroupConvolution as a Convolution, so that type covers both.
const TYPES: [(&str, &[&str]); 23] = [
    ("Add", &["Sum"]),
    ("AvgPool", &["AveragePool", "GlobalAveragePool"]),
    ("Clamp", &["Clip"]),
    ("Convolution", &["Conv"]),
    ("ConvolutionBackpropData", &["ConvTranspose"]),
    ("Divide", &["Div"]),
    ("GroupConvolution", &["Conv"]),
    ("GroupConvolutionBackpropData", &["ConvTranspose"]),
    ("Interpolate", &["Resize"]),
    ("MatMul", &["Gemm"]),
    ("Maximum", &["Max"]),
    ("Minimum", &["Min"]),
    ("Multiply", &["Mul"]),
    ("MVN", &["InstanceNormalization", "LayerNormalization", "MeanVarianceNormalization"]),
    ("Power", &["Pow"]),
    ("PReLU", &["LeakyRelu"]),
    ("ReduceMean", &["GlobalAveragePool"]),
    ("Reshape", &["Flatten"]),
    ("Select", &["Where"]),
    ("StridedSlice", &["Slice"]),
    ("Subtract", &["Sub"]),
    ("Upsample", &["Resize"]),
    ("VariadicSplit", &["Split"]),
];

/// One `ignored` of a config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with \"scope\" or \"operations\"")]
pub struct Ignored {
    scope: Vec<String>,
    operations: Vec<Operation>,
    skip_model: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object such as {\"type\": \"MatMul\"}")]
struct Operation {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    attributes: Object,
}

impl Operation {
    fn has_type_of(&self, node: &Node) -> bool {
        let is = |name: &str| name.eq_ignore_ascii_case(&self.kind);
        let stands_for =
            TYPES.iter().any(|(kind, operators)| is(kind) && operators.contains(&node.operator()));
        let wants_groups = is("GroupConvolution") || is("GroupConvolutionBackpropData");
        is(&node.op_type) || (stands_for && (!wants_groups || node.integer("group") > Some(1)))
    }

    fn matches(&self, node: &Node, index: &Index<'_>) -> bool {
        let has = |(name, wanted): (&String, &Value)| {
            attribute(node, name, index).is_some_and(|found| words(&found) == words(&wanted.to_string()))
        };
        self.has_type_of(node) && self.attributes.iter().all(has)
    }
}

/// The items of a value, so that `[2, 2]` is `"2,2"`, and `true` is `1`.
fn words(value: &str) -> Vec<String> {
    let items = value.split(|letter: char| "[]\",".contains(letter) || letter.is_whitespace());
    let plain = |item: &str| match &*item.to_lowercase() {
        "true" => "1".to_owned(),
        "false" => "0".to_owned(),
        word => word.parse::<f32>().map_or_else(|_| word.to_owned(), |number| number.to_string()),
    };
    items.filter(|item| !item.is_empty()).map(plain).collect()
}

/// An attribute as text, under ONNX's name or OpenVINO's. One that is left out has its default.
fn attribute(node: &Node, name: &str, index: &Index<'_>) -> Option<String> {
    let written = |name: &str| {
        let found = node.find(name)?;
        let text = found.s.as_ref().map(|bytes| text::decode(bytes).into_owned());
        let number = found.i.map(|number| number.to_string()).or(found.f.map(|number| number.to_string()));
        Some(text.or(number).unwrap_or_else(|| format!("{:?}{:?}", found.ints, found.floats)))
    };
    let filter = index.float_shape(node.input_at(1)).filter(|_| node.operator() == "Conv");
    let axes = filter.as_ref().map(|shape| shape.len().saturating_sub(2));
    let axes = axes.or(node.find("kernel_shape").map(|kernel| kernel.ints.len()));
    let pads =
        || node.find("pads").map_or(axes.map(|axes| vec![0; 2 * axes]), |pads| Some(pads.ints.clone()));
    let flag = |name: &str| Some(node.integer(name).unwrap_or(0).to_string());
    written(name).or_else(|| match name {
        "group" => Some("1".to_owned()),
        "output" => Some(filter?.first()?.to_string()),
        "kernel" | "kernel_shape" => {
            written("kernel_shape").or_else(|| Some(format!("{:?}", filter?.get(2..)?)))
        }
        "strides" | "dilations" => Some(format!("{:?}", vec![1; axes?])),
        "pads" => Some(format!("{:?}", pads()?)),
        "pads_begin" => Some(format!("{:?}", pads()?.get(..axes?)?)),
        "pads_end" => Some(format!("{:?}", pads()?.get(axes?..)?)),
        "transA" | "transpose_a" => flag("transA"),
        "transB" | "transpose_b" => flag("transB"),
        _ => None,
    })
}

impl Ignored {
    /// The names of the nodes that it means. An entry that means none is refused.
    pub fn nodes(&self, quantiser: &Quantiser) -> Result<BTreeSet<String>> {
        let names = quantiser.network.names();
        let index = Index::new(quantiser.network.model.graph());
        let original = &quantiser.original.graph().node;
        let known: HashSet<&String> = names.iter().collect();
        let mut found = BTreeSet::from_iter(names.iter().filter(|_| self.skip_model).cloned());
        for name in &self.scope {
            let label = Node { name: name.clone(), ..Node::default() }.label();
            if !known.contains(&label) {
                let is_folded = original.iter().any(|node| node.label() == label);
                let nearest = quantiser.nearest_layer(name);
                let why = if is_folded { Mismatch::Folded } else { Mismatch::Name { nearest } };
                return Err(Error::IgnoredName(name.clone(), why));
            }
            found.insert(label);
        }
        for operation in &self.operations {
            let nodes = index.graph.node.iter().zip(&names);
            let matched = Vec::from_iter(nodes.filter(|(node, _)| operation.matches(node, &index)));
            if matched.is_empty() {
                return Err(Error::IgnoredType(
                    operation.kind.clone(),
                    mismatch(operation, &index, original),
                ));
            }
            found.extend(matched.into_iter().map(|(_, name)| name.clone()));
        }
        Ok(found)
    }
}

/// Why `operation` matches no node. The `original` nodes are those before folding.
fn mismatch(operation: &Operation, index: &Index<'_>, original: &[Node]) -> Mismatch {
    if let Some(node) = index.graph.node.iter().find(|node| operation.has_type_of(node)) {
        let own = |name: &String| {
            let value = attribute(node, name, index).map(|value| words(&value).join(","));
            format!("{name} {}", value.as_deref().unwrap_or("unset"))
        };
        let found = Vec::from_iter(operation.attributes.keys().map(own)).join(", ");
        return Mismatch::Attributes { node: node.label(), found };
    }
    if original.iter().any(|node| operation.has_type_of(node)) {
        return Mismatch::Folded;
    }
    let operators = BTreeSet::from_iter(index.graph.node.iter().map(|node| &*node.op_type));
    let others = TYPES.iter().filter(|(other, stood_for)| {
        !other.eq_ignore_ascii_case(&operation.kind)
            && !other.starts_with("Group")
            && !operators.contains(other)
            && stood_for.iter().any(|operator| operators.contains(operator))
    });
    let types = operators.iter().copied().chain(others.map(|(other, _)| *other));
    Mismatch::Type { advice: spelling::advice(&operation.kind, types) }
}
