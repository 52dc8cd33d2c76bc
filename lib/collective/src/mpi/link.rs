//! MPI's calls, in the forms that leave the waiting to us.

use std::collections::VecDeque;
use std::task::Poll;

use mpi::request::{Request, Scope, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Root, Source};

use super::rounds::Messages;
use super::waiting::Waiter;
use crate::Outbox;

/// The tag of the messages that collectives are made of.
const DATA: i32 = 0;

pub struct Link {
    pub world: SimpleCommunicator,
    waiter: Waiter,
}

/// Whether `request` is complete. MPI moves messages only inside such calls.
fn is_complete<'a, D: ?Sized, S: Scope<'a>>(request: &mut Option<Request<'a, D, S>>) -> bool {
    *request = request.take().and_then(|pending| pending.test().err());
    request.is_none()
}

impl Link {
    pub fn new(world: SimpleCommunicator) -> Self {
        Self { world, waiter: Waiter::default() }
    }

    pub fn barrier(&self) {
        let mut request = Some(self.world.immediate_barrier());
        self.waiter.until(|| is_complete(&mut request));
    }

    pub fn broadcast(&self, bytes: &mut [u8]) {
        scope(|scope| {
            let mut request = Some(self.world.process_at_rank(0).immediate_broadcast_into(scope, bytes));
            self.waiter.until(|| is_complete(&mut request));
        });
    }

    /// Returns how many bytes it has sent.
    pub fn trade(
        &self,
        outbox: Outbox<'_, '_>,
        inbox: Vec<(usize, &mut [u8])>,
        is_computing: &dyn Fn() -> bool,
    ) -> usize {
        let peer = |rank: usize| self.world.process_at_rank(rank as i32);
        let (mut bytes, mut has_sent_all) = (0, false);
        scope(|scope| {
            let mut receipts = VecDeque::new();
            for (rank, room) in inbox {
                receipts.push_back(Some(peer(rank).immediate_receive_into_with_tag(scope, room, DATA)));
            }
            let mut sendings = VecDeque::new();
            self.waiter.beside(is_computing, || {
                while !has_sent_all && let Poll::Ready(parcel) = outbox() {
                    has_sent_all = parcel.is_none();
                    if let Some((rank, parcel)) = parcel {
                        bytes += parcel.len();
                        sendings.push_back(Some(peer(rank).immediate_send_with_tag(scope, parcel, DATA)));
                    }
                }
                // Testing one request moves them all.
                for requests in [&mut receipts, &mut sendings] {
                    while requests.front_mut().is_some_and(is_complete) {
                        requests.pop_front();
                    }
                }
                has_sent_all && receipts.is_empty() && sendings.is_empty()
            });
        });
        bytes
    }

    /// Waits for something other than a message. Now and then it calls MPI all the same, which may still hold a
    /// message that it has reported as sent.
    pub fn wait_until(&self, is_over: impl Fn() -> bool) {
        let mut polls = 0u8;
        self.waiter.until(|| {
            polls = polls.wrapping_add(1);
            if polls == 0 {
                self.world.any_process().immediate_probe_with_tag(DATA);
            }
            is_over()
        });
    }
}

impl<T: Equivalence> Messages<T> for Link {
    fn place(&self) -> (usize, usize) {
        (self.world.rank() as usize, self.world.size() as usize)
    }

    fn swap(&self, (to, sent): (usize, [&[T]; 2]), (from, received): (usize, [&mut [T]; 2])) {
        let [to, from] = [to, from].map(|rank| self.world.process_at_rank(rank as i32));
        scope(|scope| {
            let receipts = received.map(|part| {
                (!part.is_empty()).then(|| from.immediate_receive_into_with_tag(scope, part, DATA))
            });
            let sendings =
                sent.map(|part| (!part.is_empty()).then(|| to.immediate_send_with_tag(scope, part, DATA)));
            let mut requests = [receipts, sendings];
            self.waiter.until(|| requests.iter_mut().flatten().all(is_complete));
        });
    }
}
