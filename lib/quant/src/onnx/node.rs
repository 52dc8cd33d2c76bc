//! Reading and making nodes.

use super::proto::{Attribute, Graph, Node};

/// `AttributeProto.AttributeType`.
const FLOAT: i32 = 1;
const INT: i32 = 2;
const STRING: i32 = 3;

/// The domain of ONNX Runtime's own operators.
pub const RUNTIME_DOMAIN: &str = "com.microsoft";

/// Whether a domain is that of ONNX's own operators.
pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Node {
    pub fn new(operator: &str, inputs: &[&str], output: &str) -> Self {
        Self {
            op_type: operator.to_owned(),
            input: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: vec![output.to_owned()],
            ..Self::default()
        }
    }

    /// With one of ONNX Runtime's own operators.
    pub fn of_runtime(operator: &str, inputs: &[&str], output: &str) -> Self {
        Self { domain: RUNTIME_DOMAIN.to_owned(), ..Self::new(operator, inputs, output) }
    }

    pub fn with_integer(mut self, name: &str, value: i64) -> Self {
        self.set_integer(name, value);
        self
    }

    /// Its operator if that is a standard one, and else nothing, since another domain may reuse any name.
    pub fn operator(&self) -> &str {
        if is_standard(&self.domain) { &self.op_type } else { "" }
    }

    /// Its name, or else its output's, made fit for a parameter.
    pub fn label(&self) -> String {
        let name = if self.name.is_empty() { &self.output.concat() } else { &self.name };
        name.replace(|letter: char| "{}?".contains(letter) || letter.is_control(), "_")
    }

    /// Empty for an input that is left out.
    pub fn input_at(&self, place: usize) -> &str {
        self.input.get(place).map_or("", String::as_str)
    }

    pub fn set_input(&mut self, place: usize, name: String) {
        self.input.resize(self.input.len().max(place + 1), String::new());
        self.input[place] = name;
    }

    pub fn sole_output(&self) -> Option<&str> {
        let (first, others) = self.output.split_first()?;
        (!first.is_empty() && others.iter().all(String::is_empty)).then_some(first)
    }

    pub fn find(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn take(&mut self, name: &str) -> Option<Attribute> {
        let place = self.attribute.iter().position(|attribute| attribute.name == name)?;
        Some(self.attribute.remove(place))
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.find(name).map(Attribute::i)
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        self.find(name).map(Attribute::f)
    }

    pub fn text(&self, name: &str) -> Option<&[u8]> {
        self.find(name).map(Attribute::s)
    }

    fn set(&mut self, name: &str, value: Attribute) {
        self.take(name);
        self.attribute.push(Attribute { name: name.into(), ..value });
    }

    pub fn set_integer(&mut self, name: &str, value: i64) {
        self.set(name, Attribute { kind: INT, i: Some(value), ..Attribute::default() });
    }

    pub fn set_float(&mut self, name: &str, value: f32) {
        self.set(name, Attribute { kind: FLOAT, f: Some(value), ..Attribute::default() });
    }

    pub fn set_text(&mut self, name: &str, value: &'static str) {
        self.set(name, Attribute { kind: STRING, s: Some(value.into()), ..Attribute::default() });
    }

    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attribute.iter().flat_map(|attribute| attribute.g.iter().chain(&attribute.graphs))
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Graph> {
        self.attribute.iter_mut().flat_map(|attribute| attribute.g.iter_mut().chain(&mut attribute.graphs))
    }

    /// Its inputs, and every name that its subgraphs read, which they may take from outside.
    pub fn reads(&self) -> Vec<&str> {
        let inner = self.subgraphs().flat_map(|graph| {
            graph.node.iter().flat_map(Self::reads).chain(graph.output.iter().map(|output| &*output.name))
        });
        self.input.iter().map(String::as_str).chain(inner).filter(|name| !name.is_empty()).collect()
    }
}
