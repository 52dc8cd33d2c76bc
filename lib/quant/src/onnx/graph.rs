//! Who makes and reads each tensor of a graph, and edits that keep it whole.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::proto::{Graph, Node, Tensor};

/// A graph's tensors by name.
pub struct Index<'a> {
    pub graph: &'a Graph,
    constants: HashMap<&'a str, &'a Tensor>,
    producers: HashMap<&'a str, usize>,
    /// `None` stands for the graph's own output.
    readers: HashMap<&'a str, Vec<Option<usize>>>,
}

impl<'a> Index<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (mut producers, mut readers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (at, node) in graph.node.iter().enumerate() {
            producers.extend(node.output.iter().map(|output| (output.as_str(), at)));
            node.reads().into_iter().for_each(|name| readers.entry(name).or_default().push(Some(at)));
        }
        producers.remove("");
        graph.output.iter().for_each(|output| readers.entry(&*output.name).or_default().push(None));
        let constants = graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
        Self { graph, constants, producers, readers }
    }

    pub fn constant(&self, name: &str) -> Option<&'a Tensor> {
        self.constants.get(name).copied()
    }

    pub fn float_shape(&self, name: &str) -> Option<Vec<usize>> {
        self.constant(name)?.float_shape()
    }

    pub fn floats(&self, name: &str) -> Option<Vec<f32>> {
        self.constant(name)?.floats()
    }

    /// The value of a constant that is one float, and so changes no shape.
    pub fn scalar(&self, name: &str) -> Option<f32> {
        matches!(self.float_shape(name)?[..], [] | [1]).then(|| Some(self.floats(name)?[0]))?
    }

    /// The nodes that read `name`.
    pub fn readers(&self, name: &str) -> impl Iterator<Item = &'a Node> {
        self.readers.get(name).into_iter().flatten().flatten().map(|&at| &self.graph.node[at])
    }

    pub fn producer(&self, name: &str) -> Option<&'a Node> {
        self.producers.get(name).map(|&at| &self.graph.node[at])
    }

    pub fn is_output(&self, name: &str) -> bool {
        self.readers.get(name).is_some_and(|readers| readers.contains(&None))
    }

    /// The node that reads `name`, if nothing else does.
    pub fn sole_reader(&self, name: &str) -> Option<(usize, &'a Node)> {
        match self.readers.get(name)?[..] {
            [Some(at)] => Some((at, &self.graph.node[at])),
            _ => None,
        }
    }
}

/// What is being added to a graph: constants, and names that nothing in it has yet.
pub struct Additions {
    taken: HashSet<String>,
    /// How often each name has been asked for.
    asked: HashMap<String, usize>,
    constants: Vec<Tensor>,
}

impl Additions {
    pub fn to(graph: &Graph) -> Self {
        let mut additions = Self { taken: HashSet::new(), asked: HashMap::new(), constants: Vec::new() };
        additions.avoid(graph);
        additions
    }

    fn avoid(&mut self, graph: &Graph) {
        self.taken.extend(graph.input.iter().map(|input| input.name.clone()));
        self.taken.extend(graph.initializer.iter().map(|tensor| tensor.name.clone()));
        for node in &graph.node {
            self.taken.extend(node.output.iter().cloned());
            node.subgraphs().for_each(|inner| self.avoid(inner));
        }
    }

    pub fn name(&mut self, base: &str, role: &str) -> String {
        let plain = format!("{base}_{role}");
        let asked = self.asked.entry(plain.clone()).or_default();
        loop {
            *asked += 1;
            let name = if *asked == 1 { plain.clone() } else { format!("{plain}_{asked}") };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    /// Adds a constant, and returns its name.
    pub fn constant(&mut self, base: &str, role: &str, tensor: Tensor) -> String {
        let name = self.name(base, role);
        self.constants.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    /// Gives `graph` these nodes and the new constants, and drops what nothing reads any more.
    pub fn apply(self, graph: &mut Graph, nodes: Vec<Node>) {
        graph.node = nodes;
        graph.initializer.extend(self.constants);
        let mut used: HashSet<String> = graph.output.iter().map(|output| output.name.clone()).collect();
        graph.node.reverse();
        graph.node.retain(|node| {
            let is_used = node.output.iter().any(|output| used.contains(output));
            used.extend(node.reads().into_iter().filter(|_| is_used).map(str::to_owned));
            is_used
        });
        graph.node.reverse();
        graph.initializer.retain(|tensor| used.contains(&tensor.name));
        graph.value_info.retain(|info| used.contains(&info.name));
    }
}

impl Graph {
    /// Puts each node after those that it reads, moving as few as it can; `false` if they form a circle.
    pub fn sort(&mut self) -> bool {
        let index = Index::new(self);
        let (mut missing, mut waiting) = (vec![0; self.node.len()], vec![Vec::new(); self.node.len()]);
        for (at, node) in self.node.iter().enumerate() {
            // A subgraph may use the name of its own node's output for something else.
            let is_read = |name: &&str| {
                index.producers.get(name) != Some(&at) || node.input.iter().any(|input| input == name)
            };
            let reads = node.reads().into_iter().filter(is_read);
            for &producer in reads.filter_map(|name| index.producers.get(name)) {
                missing[at] += 1;
                waiting[producer].push(at);
            }
        }
        let mut ready: BinaryHeap<_> =
            (0..missing.len()).filter(|&at| missing[at] == 0).map(Reverse).collect();
        let mut sorted = Vec::new();
        while let Some(Reverse(at)) = ready.pop() {
            sorted.push(std::mem::take(&mut self.node[at]));
            for &reader in &waiting[at] {
                missing[reader] -= 1;
                ready.extend((missing[reader] == 0).then_some(Reverse(reader)));
            }
        }
        self.node = sorted;
        self.node.len() == missing.len()
    }

    /// Its nodes and those of its subgraphs.
    pub fn all_nodes(&self) -> Vec<&Node> {
        self.node.iter().chain(self.node.iter().flat_map(Node::subgraphs).flat_map(Self::all_nodes)).collect()
    }
}
