//! A tree's list of splits, as nodes that point to their children.

use crate::model::Tree;

/// A position among a tree's splits or its leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Split(usize),
    Leaf(usize),
}

pub struct Nodes<'a> {
    pub tree: &'a Tree,
    /// For each split, where the rows go that pass its rule, and where the others go.
    pub children: Vec<[Node; 2]>,
    /// The bagged rows of each split, if the tree records them.
    split_rows: Vec<u64>,
}

impl<'a> Nodes<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        // Undoing the splits from the last, each leaf stands for all that later grew from it.
        let mut grown: Vec<Node> = (0..tree.leaves.len()).map(Node::Leaf).collect();
        let splits = tree.splits.len();
        let mut nodes =
            Self { tree, children: vec![[Node::Leaf(0); 2]; splits], split_rows: vec![0; splits] };
        for (index, split) in tree.splits.iter().enumerate().rev() {
            let children = [grown[split.leaf], grown[index + 1]];
            let [passing, failing] = children.map(|child| nodes.rows(child).unwrap_or(0));
            (nodes.children[index], nodes.split_rows[index]) = (children, passing.saturating_add(failing));
            grown[split.leaf] = Node::Split(index);
        }
        nodes
    }

    pub fn root(&self) -> Node {
        if self.children.is_empty() { Node::Leaf(0) } else { Node::Split(0) }
    }

    /// The bagged rows that reached a node.
    pub fn rows(&self, node: Node) -> Option<u64> {
        let growth = self.tree.growth.as_ref()?;
        Some(match node {
            Node::Split(split) => self.split_rows[split],
            Node::Leaf(leaf) => growth.rows[leaf],
        })
    }

    /// The step of the leaf that a row reaches from `node`, given the `value` of each of its features.
    #[inline]
    pub fn step(&self, mut node: Node, value: impl Fn(usize) -> f64) -> f64 {
        loop {
            match node {
                Node::Leaf(leaf) => return self.tree.leaves[leaf].step,
                Node::Split(split) => {
                    let rule = &self.tree.splits[split].rule;
                    node = self.children[split][usize::from(!rule.passes(value(rule.feature)))];
                }
            }
        }
    }
}
