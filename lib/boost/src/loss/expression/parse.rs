//! Reads a formula, by recursive descent.

use std::str::FromStr;

use muster_formats::spelling;

use super::graph::{Binary, Graph, Id, Node, Unary};

const LONGEST: usize = 4096;
const DEEPEST: usize = 64;
const UNARY: [(&str, Unary); 10] = [
    ("abs", Unary::Abs),
    ("sign", Unary::Sign),
    ("exp", Unary::Exp),
    ("log", Unary::Log),
    ("log1p", Unary::Log1p),
    ("sqrt", Unary::Sqrt),
    ("tanh", Unary::Tanh),
    ("sinh", Unary::Sinh),
    ("cosh", Unary::Cosh),
    ("sigmoid", Unary::Sigmoid),
];
const OTHER_FUNCTIONS: [&str; 6] = ["min", "max", "pow", "if", "sum", "mean"];

/// A formula for one row's loss, in `pred`, `y`, `w` and the names of columns. [`str::parse`] makes one.
#[derive(Clone, Debug)]
pub struct Expression {
    pub(crate) text: String,
    pub(super) graph: Graph,
    pub(super) loss: Id,
    pub(crate) columns: Vec<String>,
    pub(crate) groups: Vec<Vec<String>>,
}

/// What is wrong with a formula. Characters count from 1.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ExpressionError {
    #[error("it is longer than {LONGEST} bytes; use `Objective::Command`")]
    TooLong,
    #[error("it nests more than {DEEPEST} deep; use `Objective::Command`")]
    TooDeep,
    #[error("it does not depend on pred; write a formula such as (pred - y)^2")]
    Constant,
    #[error("expected {what} at character {place}, and found {}", .found.map_or("the end".into(), |found| format!("{found:?}")))]
    Expected { what: &'static str, place: usize, found: Option<char> },
    #[error("a quote {0} is not closed")]
    OpenQuote(&'static str),
    #[error("there is no function {name:?}; {advice}")]
    UnknownFunction { name: String, advice: String },
}

type Parsed<T = Id> = Result<T, ExpressionError>;

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
    made: Expression,
}

impl FromStr for Expression {
    type Err = ExpressionError;

    fn from_str(text: &str) -> Parsed<Self> {
        if text.len() > LONGEST {
            return Err(ExpressionError::TooLong);
        }
        let made =
            Self { text: text.to_owned(), graph: Graph::default(), loss: 0, columns: vec![], groups: vec![] };
        let mut parser = Parser { text, rest: text, depth: 0, made };
        let loss = parser.comparison()?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.expected("an operator"));
        }
        if parser.made.graph.varies[loss] {
            Ok(Self { loss, ..parser.made })
        } else {
            Err(ExpressionError::Constant)
        }
    }
}

impl Expression {
    /// Whether it names `w`, and so applies the weights itself.
    pub(crate) fn uses_weights(&self) -> bool {
        self.graph.nodes.contains(&Node::Weight)
    }
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &'static str) -> ExpressionError {
        let rest = self.rest.trim_start();
        let place = self.text[..self.text.len() - rest.len()].chars().count() + 1;
        ExpressionError::Expected { what, place, found: rest.chars().next() }
    }

    /// Passes over the first of `symbols` that comes next.
    fn take(&mut self, symbols: &[&'static str]) -> Option<&'static str> {
        let (symbol, rest) = symbols
            .iter()
            .find_map(|&symbol| Some((symbol, self.rest.trim_start().strip_prefix(symbol)?)))?;
        self.rest = rest;
        Some(symbol)
    }

    fn close(&mut self) -> Parsed<()> {
        self.take(&[")"]).map(drop).ok_or_else(|| self.expected("')'"))
    }

    fn comparison(&mut self) -> Parsed {
        let left = self.terms()?;
        let Some(symbol) = self.take(&["<=", ">=", "==", "!=", "<", ">"]) else { return Ok(left) };
        let (right, graph) = (self.terms()?, &mut self.made.graph);
        let strict = match symbol {
            "<" | ">=" => graph.binary(Binary::Less, left, right),
            ">" | "<=" => graph.binary(Binary::Less, right, left),
            _ => graph.binary(Binary::Equal, left, right),
        };
        let one = graph.constant(1.0);
        Ok(if matches!(symbol, "<=" | ">=" | "!=") {
            graph.binary(Binary::Subtract, one, strict)
        } else {
            strict
        })
    }

    fn terms(&mut self) -> Parsed {
        let mut sum = self.factors()?;
        while let Some(symbol) = self.take(&["+", "-"]) {
            let term = self.factors()?;
            let operation = if symbol == "+" { Binary::Add } else { Binary::Subtract };
            sum = self.made.graph.binary(operation, sum, term);
        }
        Ok(sum)
    }

    fn factors(&mut self) -> Parsed {
        let mut product = self.signed()?;
        while let Some(symbol) = self.take(&["*", "/"]) {
            let factor = self.signed()?;
            let operation = if symbol == "*" { Binary::Multiply } else { Binary::Divide };
            product = self.made.graph.binary(operation, product, factor);
        }
        Ok(product)
    }

    /// All nesting passes through here. A power binds more tightly than a sign, and to the right.
    fn signed(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(ExpressionError::TooDeep);
        }
        let (left, operation) = match self.take(&["-", "+"]) {
            Some("-") => (self.made.graph.constant(0.0), Some(Binary::Subtract)),
            Some(_) => (self.made.graph.constant(0.0), Some(Binary::Add)),
            None => (self.atom()?, self.take(&["^", "**"]).map(|_| Binary::Power)),
        };
        let value = match operation {
            Some(operation) => self.signed().map(|right| self.made.graph.binary(operation, left, right))?,
            None => left,
        };
        self.depth -= 1;
        Ok(value)
    }

    fn atom(&mut self) -> Parsed {
        if self.take(&["("]).is_some() {
            return self.comparison().and_then(|inner| self.close().map(|()| inner));
        }
        let rest = self.rest.trim_start();
        if rest.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            let most = rest
                .find(|next: char| !next.is_ascii_digit() && !".eE+-".contains(next))
                .unwrap_or(rest.len());
            let number =
                (1..=most).rev().find_map(|length| Some((length, rest[..length].parse::<f64>().ok()?)));
            let (length, number) = number
                .filter(|(_, number)| number.is_finite())
                .ok_or_else(|| self.expected("a finite number"))?;
            self.rest = &rest[length..];
            return Ok(self.made.graph.constant(number));
        }
        let (name, is_quoted) = self.name()?;
        if !is_quoted && self.take(&["("]).is_some() {
            return self.call(name).and_then(|value| self.close().map(|()| value));
        }
        let node = match name {
            "pred" if !is_quoted => Node::Prediction,
            "y" if !is_quoted => Node::Target,
            "w" if !is_quoted => Node::Weight,
            _ => Node::Column(place_of(name.to_owned(), &mut self.made.columns)),
        };
        Ok(self.made.graph.add(node))
    }

    /// A name, and whether it stood in quotes.
    fn name(&mut self) -> Parsed<(&'a str, bool)> {
        if let Some(quote) = self.take(&["\"", "`"]) {
            let (name, rest) = self.rest.split_once(quote).ok_or(ExpressionError::OpenQuote(quote))?;
            self.rest = rest;
            return Ok((name, true));
        }
        let rest = self.rest.trim_start();
        let length = rest.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(rest.len());
        if length == 0 {
            return Err(self.expected("a number, a name or '('"));
        }
        self.rest = &rest[length..];
        Ok((&rest[..length], false))
    }

    fn next_argument(&mut self) -> Parsed {
        self.take(&[","]).ok_or_else(|| self.expected("',' and another argument"))?;
        self.comparison()
    }

    fn call(&mut self, name: &str) -> Parsed {
        let known = UNARY.iter().map(|(name, _)| *name).chain(OTHER_FUNCTIONS);
        if !known.clone().any(|known| known == name) {
            let advice = spelling::advice(name, known);
            return Err(ExpressionError::UnknownFunction { name: name.to_owned(), advice });
        }
        let first = self.comparison()?;
        if let Some(&(_, operation)) = UNARY.iter().find(|(known, _)| *known == name) {
            return Ok(self.made.graph.unary(operation, first));
        }
        if matches!(name, "sum" | "mean") {
            return self.over_groups(first, name == "mean");
        }
        let second = self.next_argument()?;
        let third = (name == "if").then(|| self.next_argument()).transpose()?;
        let graph = &mut self.made.graph;
        let is_less = graph.binary(Binary::Less, first, second);
        Ok(match (name, third) {
            (_, Some(third)) => graph.add(Node::Choice(first, second, third)),
            ("min", _) => graph.add(Node::Choice(is_less, first, second)),
            ("max", _) => graph.add(Node::Choice(is_less, second, first)),
            _ => graph.binary(Binary::Power, first, second),
        })
    }

    fn over_groups(&mut self, term: Id, is_mean: bool) -> Parsed {
        let mut columns = Vec::new();
        while self.take(&[","]).is_some() {
            columns.push(self.name()?.0.to_owned());
        }
        let (way, graph) = (place_of(columns, &mut self.made.groups), &mut self.made.graph);
        let one = graph.constant(1.0);
        let [sum, count] = [term, one].map(|term| graph.add(Node::Sum(term, way)));
        Ok(if is_mean { graph.binary(Binary::Divide, sum, count) } else { sum })
    }
}

fn place_of<T: PartialEq>(item: T, list: &mut Vec<T>) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
