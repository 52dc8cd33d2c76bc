//! POT's `ignored`: the nodes that a user wants in float.
//!
//! As in POT, a scope names any node, and an operation matches the nodes of its type that have all of its attributes.

use std::collections::{BTreeSet, HashSet};

use muster_formats::jsonl::Object;
use muster_formats::spelling;
use serde::Deserialize;
use serde_json::Value;

use crate::onnx::graph::Index;
use crate::onnx::proto::Node;
use crate::{Error, Quantiser, Result};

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
        let text = found.s.as_ref().map(|text| String::from_utf8_lossy(text).into_owned());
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

const FOLDED: &str = "is part of a layer or a constant when quantised; remove it, or name that layer";

impl Quantiser<'_> {
    /// The names of the nodes that `ignored` means. An entry that means none is refused.
    pub fn ignored_nodes(&self, ignored: &Ignored) -> Result<BTreeSet<String>> {
        let (names, index) = (self.network.names(), Index::new(self.network.model.graph()));
        let known: HashSet<&str> = names.iter().map(String::as_str).collect();
        let mut found = BTreeSet::from_iter(names.iter().filter(|_| ignored.skip_model).cloned());
        let original = &self.original.graph().node;
        for name in &ignored.scope {
            let label = Node { name: name.clone(), ..Node::default() }.label();
            if known.contains(&*label) {
                found.insert(label);
                continue;
            }
            let problem = match original.iter().any(|node| node.label() == label) {
                true => FOLDED.to_owned(),
                false => format!("is no layer of the model; {}", self.advice_on_layer(name)),
            };
            return Err(Error::Settings(format!("ignored.scope names {name:?}, which {problem}")));
        }
        for operation in &ignored.operations {
            let nodes = index.graph.node.iter().zip(&names);
            let matched = Vec::from_iter(nodes.filter(|(node, _)| operation.matches(node, &index)));
            if matched.is_empty() {
                return Err(Error::Settings(self.mismatch(operation, &index)));
            }
            found.extend(matched.into_iter().map(|(_, name)| name.clone()));
        }
        Ok(found)
    }

    fn mismatch(&self, operation: &Operation, index: &Index<'_>) -> String {
        let has_type = |node: &&Node| operation.has_type_of(node);
        let problem = match index.graph.node.iter().find(has_type) {
            Some(node) => {
                let own = |name: &String| {
                    let value = attribute(node, name, index).map(|value| words(&value).join(","));
                    format!("{name} {}", value.as_deref().unwrap_or("unset"))
                };
                let own = Vec::from_iter(operation.attributes.keys().map(own)).join(", ");
                format!(
                    "matches no node with its attributes ({:?} has {own:.200}); mend or remove it",
                    node.label()
                )
            }
            None if self.original.graph().node.iter().any(|node| has_type(&node)) => FOLDED.to_owned(),
            None => {
                let operators = BTreeSet::from_iter(index.graph.node.iter().map(|node| &*node.op_type));
                let others = TYPES.iter().filter(|(kind, stood_for)| {
                    !kind.eq_ignore_ascii_case(&operation.kind)
                        && !kind.starts_with("Group")
                        && !operators.contains(kind)
                        && stood_for.iter().any(|operator| operators.contains(operator))
                });
                let types = operators.iter().copied().chain(others.map(|(kind, _)| *kind));
                format!(
                    "matches no node of the model; remove it, or {}",
                    spelling::advice(&operation.kind, types)
                )
            }
        };
        format!("ignored.operations has the type {:?}, which {problem}", operation.kind)
    }
}
