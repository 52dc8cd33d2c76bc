//! A whole model as JSON, with names in place of positions, and trees nested.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::nodes::{Node, Nodes};
use crate::derived::{Derivation, Derived};
use crate::model::shape::{KNOTS, knot_odds, level_at};
use crate::model::{Calibration, Test, Tree, Variance};
use crate::{Feature, Form, Law, Link, Model, Schema};

/// It rises when a field changes its meaning or goes.
const VERSION: u32 = 1;

impl Model {
    pub(super) fn link_name(&self) -> &'static str {
        match self.link {
            _ if self.sums_per_row() > 1 => "softmax",
            Link::Identity => "identity",
            Link::Log => "log",
            Link::Logit => "logit",
        }
    }

    /// Writes it as one line of JSON.
    pub fn dump(&self, out: &mut impl Write) -> io::Result<()> {
        let head = json!({
            "version": VERSION,
            "target": self.schema.target,
            "features": Vec::from_iter(self.schema.features.iter().map(feature)),
            "derived": Vec::from_iter(self.schema.derived.iter().map(|own| derived(own, &self.schema))),
            "ignored": self.schema.ignored,
            "classes": self.schema.classes,
            "link": self.link_name(),
            "start": if self.class_starts.is_empty() { json!(self.start) } else { json!(self.class_starts) },
            "bounds": self.bounds,
            "variance": variance_name(&self.variance),
            "distribution": law_name(self.law()),
            "tree_correlation": self.tree_correlation,
            "history": self.history,
            "summary": self.profile,
        });
        open(&head, out)?;
        write_trees(self, &self.trees, out)?;
        if let Variance::Calibrated(calibration) = &self.variance {
            out.write_all(b",\"calibration\":")?;
            open(&calibration_head(calibration), out)?;
            write_trees(self, &calibration.trees, out)?;
            out.write_all(b"}")?;
        }
        out.write_all(b"}\n")
    }
}

fn feature(feature: &Feature) -> Value {
    let kind = match feature.form {
        _ if feature.categories.is_some() => "category",
        Form::Number | Form::Lenient | Form::Measured(_) => "number",
        Form::Boolean => "boolean",
        Form::Date => "date",
        Form::Time => "time",
        Form::Text => "text",
    };
    let categories = feature.categories.as_ref().map(|_| Vec::from_iter(feature.all_categories()));
    json!({"name": feature.name, "type": kind, "categories": categories})
}

fn derived(derived: &Derived, schema: &Schema) -> Value {
    let feature = &schema.features[derived.feature];
    let values: Option<Map<String, Value>> = match &derived.rule {
        Derivation::Date(_) => None,
        Derivation::Means(means) => {
            Some(feature.all_categories().cloned().zip(means.iter().map(|mean| json!(mean))).collect())
        }
        Derivation::Terms(weights) => {
            Some(feature.terms.iter().cloned().zip(weights.iter().map(|weight| json!(weight))).collect())
        }
    };
    json!({"name": derived.name(schema), "feature": feature.name, "values": values})
}

pub(super) fn variance_name(variance: &Variance) -> &'static str {
    match variance {
        Variance::Leaves => "leaves",
        Variance::Calibrated(_) => "calibrated",
        Variance::Binary => "binary",
    }
}

pub(super) fn law_name(law: Law) -> &'static str {
    match law {
        Law::Family(family) => family.name(),
        Law::Learnt(_) => "learnt",
        Law::Binary => "binary",
    }
}

fn calibration_head(calibration: &Calibration) -> Value {
    json!({
        "start": calibration.start,
        "trend": calibration.trend,
        "future": calibration.future,
        "support": calibration.shape.support,
        "levels": Vec::from_iter((0..KNOTS).map(|knot| level_at(knot_odds(knot)))),
        "bands": calibration.shape.bands,
    })
}

/// Writes an object without its closing brace, so that more fields can follow.
fn open(object: &Value, out: &mut impl Write) -> io::Result<()> {
    let text = object.to_string();
    out.write_all(&text.as_bytes()[..text.len() - 1])
}

fn write_trees(model: &Model, trees: &[Tree], out: &mut impl Write) -> io::Result<()> {
    out.write_all(b",\"trees\":[")?;
    for (index, tree) in trees.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        open(&json!({"gradient": tree.growth.as_ref().map(|growth| growth.gradient)}), out)?;
        write_nodes(model, &Nodes::of(tree), out)?;
    }
    out.write_all(b"]")
}

/// Writes the field `root`, and closes the tree's object.
fn write_nodes(model: &Model, nodes: &Nodes, out: &mut impl Write) -> io::Result<()> {
    // What is yet to be written, last first: some text, and the node that follows it.
    let mut pending = vec![("}", None), (",\"root\":", Some(nodes.root()))];
    while let Some((text, node)) = pending.pop() {
        out.write_all(text.as_bytes())?;
        match node {
            None => {}
            Some(node @ Node::Leaf(leaf)) => {
                let leaf = nodes.tree.leaves[leaf];
                let object = json!({"step": leaf.step, "spread": leaf.spread, "rows": nodes.rows(node)});
                write!(out, "{object}")?;
            }
            Some(Node::Split(split)) => {
                open(&split_head(model, nodes, split), out)?;
                let [passing, failing] = nodes.children[split];
                pending.extend([("}", None), (",\"no\":", Some(failing)), (",\"yes\":", Some(passing))]);
            }
        }
    }
    Ok(())
}

fn split_head(model: &Model, nodes: &Nodes, split: usize) -> Value {
    let rule = &nodes.tree.splits[split].rule;
    let feature = model.schema.features.get(rule.feature);
    // The one input beyond the schema's is the forecast's mean, which no column's name could stand for.
    let derived =
        || Some(model.schema.derived.get(rule.feature - model.schema.features.len())?.name(&model.schema));
    let (key, test) = match (feature.and_then(|feature| feature.categories.as_ref()), &rule.test) {
        (None, Test::Below(threshold)) if threshold.is_finite() => ("below", json!(threshold)),
        (None, Test::Below(threshold)) => ("below", json!(threshold.to_string())),
        (common, _) => {
            let is_common = |code: usize| code < common.map_or(0, Vec::len);
            let categories = feature.into_iter().flat_map(Feature::all_categories).enumerate();
            let passing = categories
                .filter(|&(code, _)| rule.passes(if is_common(code) { code as f64 } else { f64::NAN }));
            ("among", passing.map(|(_, name)| name.as_str()).collect())
        }
    };
    json!({
        "feature": feature.map(|feature| feature.name.clone()).or_else(derived),
        key: test,
        "missing": if rule.missing_passes { "yes" } else { "no" },
        "gain": nodes.tree.growth.as_ref().map(|growth| growth.gains[split]),
        "rows": nodes.rows(Node::Split(split)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::samples;

    fn text(model: &Model) -> String {
        let mut bytes = Vec::new();
        model.dump(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn trees_nest_under_names() {
        let dump: Value = serde_json::from_str(&text(&samples::small())).unwrap();
        let leaf = |step: f64, rows: u64| json!({"step": step, "spread": 0.5, "rows": rows});
        let colour = json!({"feature": "colour", "among": ["red", "blue"], "missing": "no", "gain": 5.0, "rows": 4,
            "yes": leaf(-1.0, 1), "no": leaf(3.0, 3)});
        let root = json!({"feature": "size", "below": 2.5, "missing": "yes", "gain": 1.5, "rows": 10,
            "yes": colour, "no": leaf(2.0, 6)});
        assert_eq!(dump["trees"], json!([{"gradient": 2.0, "root": root}]));
        assert_eq!(dump["features"][1]["categories"], json!(["red", "green", "blue"]));
    }

    #[test]
    fn infinite_thresholds_are_strings() {
        let text = text(&samples::awkward());
        assert!(text.contains(r#""below":"-inf""#) && text.contains(r#""below":"inf""#));
        serde_json::from_str::<Value>(&text).unwrap();
    }

    #[test]
    fn the_longest_chain_needs_no_stack() {
        let text = text(&samples::chain());
        assert_eq!(text.matches("\"step\"").count(), 65_536);
        assert_eq!(text.matches('{').count(), text.matches('}').count());
    }
}
