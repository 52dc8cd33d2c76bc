//! Reduces tensor files that agree in names, types and shapes.

use std::collections::BTreeMap;
use std::path::Path;

use muster::tensors::{contents, in_file, write_tensors};
use muster_cli::exit::Failure;
use muster_collective::{Collective, Floats, Operation};
use muster_tensor::{Array, Codec, Dtype, Format, Number, TensorFile};

/// Values are widened and reduced this many at a time, so that they stay in the cache.
const PIECE: usize = 1 << 16;

/// `named_output` is the flag, which all ranks check; `output` is where this rank writes, if it does.
pub fn reduce(
    collective: &dyn Collective,
    operation: Operation,
    input: &Path,
    named_output: &Path,
    output: Option<&Path>,
) -> Result<(), Failure> {
    let format = Format::of(named_output)
        .map_err(|fault| Failure::bad_input(format!("--output needs a file's extension: {fault}")))?;
    let file = TensorFile::open(input).map_err(in_file(input))?;
    let mut arrays = contents(&file, input)?.arrays;
    check_agreement(collective, input, &arrays)?;
    // The ranks' files may hold their tensors in different orders.
    let mut by_name: Vec<&mut Array<'_>> = arrays.iter_mut().collect();
    by_name.sort_by(|one, other| one.name.cmp(&other.name));
    for array in by_name {
        reduce_array(collective, operation, Codec::of(array.dtype).map_err(in_file(input))?, array)?;
    }
    output.map_or(Ok(()), |output| write_tensors(output, format, &arrays, file.notes(), |_| ""))
}

fn check_agreement(collective: &dyn Collective, input: &Path, arrays: &[Array<'_>]) -> Result<(), Failure> {
    let own: BTreeMap<String, String> =
        arrays.iter().map(|array| (array.name.clone(), array.description())).collect();
    let all = collective.gather((input.display().to_string(), own));
    let (first_file, first) = &all[0];
    for (rank, (file, tensors)) in all.iter().enumerate() {
        if let Some(name) =
            first.keys().chain(tensors.keys()).find(|&name| first.get(name) != tensors.get(name))
        {
            let [there, here] =
                [first, tensors].map(|tensors| tensors.get(name).map_or("absent", String::as_str));
            return Err(Failure::bad_input(format!(
                "the tensor {name:?} is {there} in rank 0's {first_file}, but {here} in rank {rank}'s {file}; give all ranks the same tensors"
            )));
        }
    }
    Ok(())
}

fn reduce_array(
    collective: &dyn Collective,
    operation: Operation,
    codec: Codec,
    array: &mut Array<'_>,
) -> Result<(), Failure> {
    let Array { name, dtype, bytes, .. } = array;
    if *dtype == Dtype::F32 && matches!(operation, Operation::Sum | Operation::Mean) {
        sum_singles(collective, operation, bytes.to_mut());
        return Ok(());
    }
    for (start, piece) in (0..).step_by(PIECE).zip(bytes.to_mut().chunks_mut(PIECE * codec.size)) {
        let numbers = piece.chunks_exact(codec.size).map(codec.read);
        let reduced: Vec<Number> = if codec.is_float {
            let mut floats: Vec<f64> = numbers.map(Number::as_f64).collect();
            collective.reduce_floats(operation, &mut floats);
            floats.into_iter().map(Number::Float).collect()
        } else {
            let mut integers: Vec<i128> = numbers.filter_map(Number::as_integer).collect();
            collective.reduce_integers(operation, *dtype == Dtype::U64, &mut integers);
            let divisor = if operation == Operation::Mean { collective.size() as i128 } else { 1 };
            if let Some(at) = integers.iter().position(|sum| sum % divisor != 0) {
                let cure = "use --op sum, or convert it to floats with tensor-cat";
                let fraction = format!("{}/{divisor}", integers[at]);
                return Err(Failure::bad_input(format!(
                    "value {} of {name:?} has the mean {fraction}, which is no {dtype}; {cure}",
                    start + at
                )));
            }
            integers.into_iter().map(|sum| Number::Integer(sum / divisor)).collect()
        };
        for ((index, number), slot) in (start..).zip(reduced).zip(piece.chunks_exact_mut(codec.size)) {
            (codec.write)(number, slot).ok_or_else(|| {
                Failure::bad_input(format!("value {index} of {name:?} sums to {number}, which is no {dtype}; convert it to a wider type with tensor-cat"))
            })?;
        }
    }
    Ok(())
}

/// Gradients are summed as they are and where they are, which halves the traffic of widening them.
fn sum_singles(collective: &dyn Collective, operation: Operation, bytes: &mut [u8]) {
    let sum = |values: &mut [f32]| {
        collective.sum_floats(Floats::Single(values));
        if operation == Operation::Mean {
            let ranks = collective.size() as f32;
            values.iter_mut().for_each(|value| *value /= ranks);
        }
    };
    if let (Ok(values), true) = (bytemuck::try_cast_slice_mut(bytes), cfg!(target_endian = "little")) {
        return sum(values);
    }
    let slots = bytes.as_chunks_mut().0;
    let mut values = Vec::from_iter(slots.iter().copied().map(f32::from_le_bytes));
    sum(&mut values);
    slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.to_le_bytes());
}
