//! The reductions that the `mpi` crate has no safe form of.

use std::ffi::{c_int, c_void};
use std::ptr;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};

use crate::flavour::Family;

/// `MPI_IN_PLACE`, which is a macro, and so is missing from the bindings.
fn in_place(family: Family) -> Option<*const c_void> {
    match family {
        Family::OpenMpi => Some(ptr::without_provenance(1)),
        Family::Mpich => Some(ptr::without_provenance(usize::MAX)),
        Family::Unknown => None,
    }
}

fn count(length: usize) -> c_int {
    c_int::try_from(length).expect("a piece has fewer than 2^31 values")
}

pub fn all_reduce<T: Equivalence + Clone>(
    (ranks, family): (&SimpleCommunicator, Family),
    values: &mut [T],
    operation: SystemOperation,
) {
    let Some(marker) = in_place(family) else {
        return ranks.all_reduce_into(&values.to_vec()[..], values, operation);
    };
    let (length, kind) = (count(values.len()), T::equivalent_datatype());
    // SAFETY: the marker is this library's own, and `values` has `length` values of that kind.
    unsafe {
        let values = values.as_mut_ptr().cast();
        ffi::MPI_Allreduce(marker, values, length, kind.as_raw(), operation.as_raw(), ranks.as_raw());
    }
}

pub fn scatter_sums(ranks: &SimpleCommunicator, values: &[i64], lengths: &[usize], own: &mut [i64]) {
    assert_eq!((lengths.len(), lengths.iter().sum()), (ranks.size() as usize, values.len()));
    assert_eq!(own.len(), lengths[ranks.rank() as usize]);
    let counts = Vec::from_iter(lengths.iter().copied().map(count));
    let (kind, sum) = (i64::equivalent_datatype(), SystemOperation::sum());
    // SAFETY: the asserts above are MPI's demands on the three buffers.
    unsafe {
        let (values, own) = (values.as_ptr().cast(), own.as_mut_ptr().cast());
        ffi::MPI_Reduce_scatter(values, own, counts.as_ptr(), kind.as_raw(), sum.as_raw(), ranks.as_raw());
    }
}
