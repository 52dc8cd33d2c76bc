//! Carries gradients to the ranks that own them, and weights back. Each value crosses a link once in each direction.

use std::cmp::Reverse;
use std::mem;
use std::ops::Range;
use std::task::Poll;

use bytemuck::{cast_slice, cast_slice_mut};
use muster_collective::Collective;
use muster_cpu::Pages;

use super::shards::{Kind, Part, Shards};
use crate::kernels::{Buffer, Cpu};
use crate::model::BUCKET;

/// Where a bucket of the gradient is asked for, by its number. It is `None` until the backward pass has finished it.
pub type Buckets<'call, 'a> = &'call dyn Fn(usize) -> Option<&'a mut [f32]>;

pub struct Courier {
    pub shards: Shards,
    cpu: Cpu,
    /// Whether matrices travel as bfloat16. Vectors are few, and a scale near 1 needs its digits.
    narrows: bool,
    /// The other ranks' terms of this one's parts: \[peer, part\], as they travel.
    terms: Pages<u8>,
    /// By a part's number, where it starts among one peer's terms; and then their end.
    term_starts: Vec<usize>,
    /// What the others own of the gradient, in the order of sending: its bucket, its place there, and its part's number.
    foreign: Vec<(usize, Range<usize>, usize)>,
}

/// Cuts `range` out of what is left of a buffer, which starts at `start`.
fn cut_out<'a, T>((start, rest): &mut (usize, &'a mut [T]), range: Range<usize>) -> &'a mut [T] {
    let piece;
    (piece, *rest) = mem::take(rest)[range.start - *start..].split_at_mut(range.len());
    *start = range.end;
    piece
}

impl Courier {
    pub fn new(shards: Shards, cpu: Cpu, narrows: bool) -> Self {
        let (terms, term_starts) = (Pages::zeroed(0), vec![0]);
        let mut courier = Self { shards, cpu, narrows, terms, term_starts, foreign: Vec::new() };
        let mut end = 0;
        for part in &courier.shards.all {
            if part.owner == courier.shards.rank {
                end += (part.range.len() * courier.bytes_per_value(part)).next_multiple_of(64);
            } else {
                courier.foreign.extend(part.in_buckets().map(|(bucket, range)| (bucket, range, part.number)));
            }
            courier.term_starts.push(end);
        }
        courier.foreign.sort_by_key(|&(bucket, ..)| Reverse(bucket));
        Self { terms: Pages::zeroed(end * (courier.shards.ranks - 1)), ..courier }
    }

    /// Whether the weights that all ranks compute with are rounded, so that an owner must keep the exact ones.
    pub fn rounds_weights(&self) -> bool {
        self.narrows
    }

    fn is_narrow(&self, part: &Part) -> bool {
        self.narrows && part.kind != Kind::Vector
    }

    fn bytes_per_value(&self, part: &Part) -> usize {
        if self.is_narrow(part) { 2 } else { 4 }
    }

    /// Where the terms of `range`, which lies in `part`, stand among those of the `peer`th other rank.
    fn place_of_terms(&self, peer: usize, part: &Part, range: &Range<usize>) -> Range<usize> {
        let first = peer * self.term_starts[self.shards.all.len()] + self.term_starts[part.number];
        let place = |at: usize| first + (at - part.range.start) * self.bytes_per_value(part);
        place(range.start)..place(range.end)
    }

    /// The bytes that stand for `values`, which they overwrite if they are fewer.
    fn wrap<'a>(&self, part: &Part, values: &'a mut [f32]) -> &'a [u8] {
        if self.is_narrow(part) {
            self.cpu.narrow(values);
        }
        &cast_slice(values)[..values.len() * self.bytes_per_value(part)]
    }

    /// Sends the others their parts of the gradient as `buckets` are finished, which spoils those parts; and takes in
    /// their terms of this rank's.
    pub fn trade_gradients<'a>(
        &mut self,
        buckets: Buckets<'_, 'a>,
        is_computing: &dyn Fn() -> bool,
        collective: &dyn Collective,
    ) {
        let mut terms = mem::replace(&mut self.terms, Pages::zeroed(0));
        let (mut rest, mut rooms) = ((0, &mut *terms), Vec::new());
        for (slot, peer) in self.shards.peers().enumerate() {
            for part in &self.shards.own {
                for (bucket, range) in part.in_buckets() {
                    rooms.push((bucket, peer, cut_out(&mut rest, self.place_of_terms(slot, part, &range))));
                }
            }
        }
        rooms.sort_by_key(|&(bucket, ..)| Reverse(bucket));
        let inbox = rooms.into_iter().map(|(_, peer, room)| (peer, room)).collect();

        let (mut unsent, mut open, mut rest) = (&self.foreign[..], None, (0, &mut [][..]));
        let mut outbox = || {
            let [(bucket, range, number), later @ ..] = unsent else { return Poll::Ready(None) };
            if open != Some(bucket) {
                let Some(sums) = buckets(*bucket) else { return Poll::Pending };
                (open, rest) = (Some(bucket), (bucket * BUCKET, sums));
            }
            unsent = later;
            let part = &self.shards.all[*number];
            Poll::Ready(Some((part.owner, self.wrap(part, cut_out(&mut rest, range.clone())))))
        };
        collective.trade(&mut outbox, inbox, is_computing);
        self.terms = terms;
    }

    /// Adds the other ranks' terms to `sums`, the gradient of one of this rank's parts.
    pub fn add_terms(&self, part: &Part, sums: &mut [f32]) {
        for slot in 0..self.shards.ranks - 1 {
            let terms = &self.terms[self.place_of_terms(slot, part, &part.range)];
            match self.is_narrow(part) {
                true => self.cpu.add_narrow(sums, cast_slice(terms)),
                false => self.cpu.add(sums, cast_slice(terms)),
            }
        }
    }

    /// Rounds `values` as they would arrive from their owners.
    pub fn round(&self, values: &mut [f32]) {
        for part in self.shards.all.iter().filter(|part| self.is_narrow(part)) {
            self.cpu.narrow(&mut values[part.range.clone()]);
            self.cpu.widen(&mut values[part.range.clone()]);
        }
    }

    /// Gives every rank each part of `values` as its owner has it, but for the rounding that all then share.
    pub fn trade_weights(&self, values: &mut [f32], collective: &dyn Collective) {
        let (mut rest, mut inbox, mut own) = ((0, &mut *values), Vec::new(), Vec::new());
        for part in &self.shards.all {
            let values = cut_out(&mut rest, part.range.clone());
            if part.owner == self.shards.rank {
                own.push(self.wrap(part, values));
            } else {
                let bytes = values.len() * self.bytes_per_value(part);
                inbox.push((part.owner, &mut cast_slice_mut(values)[..bytes]));
            }
        }
        let mut parcels =
            own.into_iter().flat_map(|bytes| self.shards.peers().map(move |peer| (peer, bytes)));
        collective.trade(&mut || Poll::Ready(parcels.next()), inbox, &|| false);
        for part in self.shards.all.iter().filter(|part| self.is_narrow(part)) {
            self.cpu.widen(&mut values[part.range.clone()]);
        }
    }

    /// The exact flat buffer of which each rank has `kept` its parts, for the ranks below `receivers`. The others get
    /// an empty one.
    pub fn assemble(&self, kept: &[f32], receivers: usize, collective: &dyn Collective) -> Buffer {
        let Shards { rank, ref all, ref own, length, .. } = self.shards;
        let mut whole = Buffer::zeroed(if rank < receivers { length } else { 0 });
        let (mut rest, mut inbox) = ((0, &mut *whole), Vec::new());
        for part in all.iter().filter(|_| rank < receivers) {
            let values = cut_out(&mut rest, part.range.clone());
            match part.owner == rank {
                true => values.copy_from_slice(&kept[part.kept()]),
                false => inbox.push((part.owner, cast_slice_mut(values))),
            }
        }
        let peers = self.shards.peers().filter(|&peer| peer < receivers);
        let mut parcels =
            own.iter().flat_map(|part| peers.clone().map(move |peer| (peer, cast_slice(&kept[part.kept()]))));
        collective.trade(&mut || Poll::Ready(parcels.next()), inbox, &|| false);
        whole
    }
}
