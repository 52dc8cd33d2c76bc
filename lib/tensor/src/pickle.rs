//! Python's pickles as plain data. Nothing in one is run: a call is only a node that names its function.

use std::collections::HashMap;

/// What a node is, and so what its items are.
#[derive(Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    Integer(i64),
    Text(&'a [u8]),
    /// A class or a function, without its module.
    Name(&'a [u8]),
    /// A tuple, a list, or a dictionary's keys and values in turn.
    Items,
    /// A function, its arguments, and then any keys and values that were put into the result.
    Call,
    /// What the pickle refers to and does not hold.
    Outside,
    Other,
}

pub struct Node<'a> {
    pub kind: Kind<'a>,
    /// The numbers of other nodes.
    pub items: Vec<usize>,
}

pub struct Pickle<'a> {
    pub nodes: Vec<Node<'a>>,
    pub root: usize,
}

fn take<'a>(rest: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    rest.split_off(..count)
}

fn unsigned(rest: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(take(rest, bytes)?.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte)))
}

fn counted<'a>(rest: &mut &'a [u8], bytes: usize) -> Option<&'a [u8]> {
    unsigned(rest, bytes).and_then(|count| take(rest, count))
}

fn line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    take(rest, rest.iter().position(|&byte| byte == b'\n')? + 1)?.strip_suffix(b"\n")
}

impl<'a> Pickle<'a> {
    /// Takes one of protocol 2 from the start of `rest`.
    pub fn read(rest: &mut &'a [u8]) -> Option<Self> {
        const MOST_NODES: usize = 1 << 22;
        let (mut nodes, mut stack, mut marks) = (Vec::<Node>::new(), Vec::new(), Vec::new());
        let mut memory = HashMap::new();
        while nodes.len().max(stack.len()).max(marks.len()) < MOST_NODES {
            let code = *rest.split_off_first()?;
            let first_operand = match code {
                b't' | b'e' | b'u' => marks.pop()?,
                0x85 | b'Q' | b'a' | b'b' => stack.len().checked_sub(1)?,
                0x86 | b'R' | b's' => stack.len().checked_sub(2)?,
                0x87 => stack.len().checked_sub(3)?,
                _ => stack.len(),
            };
            let items = (first_operand <= stack.len()).then(|| stack.split_off(first_operand))?;
            let kind = match code {
                b't' | 0x85..=0x87 | b')' | b']' | b'}' => Kind::Items,
                b'R' => Kind::Call,
                b'Q' => Kind::Outside,
                b'c' => Kind::Name(line(rest).and_then(|_| line(rest))?),
                b'X' => Kind::Text(counted(rest, 4)?),
                b'U' => Kind::Text(counted(rest, 1)?),
                b'K' => Kind::Integer(unsigned(rest, 1)? as i64),
                b'M' => Kind::Integer(unsigned(rest, 2)? as i64),
                b'J' => Kind::Integer((unsigned(rest, 4)? as i32).into()),
                0x8a => match counted(rest, 1)? {
                    mut bytes @ [.., ..0x80] if bytes.len() <= 8 => {
                        let count = bytes.len();
                        Kind::Integer(unsigned(&mut bytes, count)? as i64)
                    }
                    _ => Kind::Other,
                },
                b'G' => take(rest, 8).map(|_| Kind::Other)?,
                b'N' | 0x88 | 0x89 => Kind::Other,
                _ => {
                    match code {
                        b'.' => return Some(Self { root: stack.pop()?, nodes }),
                        0x80 => _ = take(rest, 1)?,
                        b'(' => marks.push(stack.len()),
                        b'a' | b'e' | b's' | b'u' => {
                            nodes.get_mut::<usize>(*stack.last()?)?.items.extend(items)
                        }
                        b'q' | b'r' => {
                            _ = memory
                                .insert(unsigned(rest, if code == b'q' { 1 } else { 4 })?, *stack.last()?)
                        }
                        b'h' | b'j' => {
                            stack.push(*memory.get(&unsigned(rest, if code == b'h' { 1 } else { 4 })?)?)
                        }
                        // An object's attributes.
                        b'b' => {}
                        _ => return None,
                    }
                    continue;
                }
            };
            stack.push(nodes.len());
            nodes.push(Node { kind, items });
        }
        None
    }

    pub fn text(&self, node: usize) -> Option<&'a str> {
        let (Kind::Text(bytes) | Kind::Name(bytes)) = self.nodes[node].kind else { return None };
        str::from_utf8(bytes).ok()
    }

    pub fn count(&self, node: usize) -> Option<usize> {
        let Kind::Integer(integer) = self.nodes[node].kind else { return None };
        integer.try_into().ok()
    }

    /// The items of a node of this `kind`.
    pub fn items(&self, node: usize, kind: Kind<'_>) -> Option<&[usize]> {
        (self.nodes[node].kind == kind).then_some(&self.nodes[node].items)
    }
}
