//! All that training needs to go on, in one safetensors file, which is replaced whole or not at all.

use std::path::Path;
use std::sync::Arc;

use muster_collective::Collective;
use muster_tensor::Format;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::optimiser::{Optimiser, State};
use super::patience::Standings;
use super::rate::Course;
use crate::corpus::Identity;
use crate::files::marian::Description;
use crate::files::native;
use crate::kernels::Buffer;
use crate::model::Transformer;
use crate::{Defect, Error};

const VERSION: u32 = 2;
const VERSION_NOTE: &str = "muster-checkpoint";
/// What stands before the names of the weights' tensors.
pub const WEIGHTS: &str = "weights/";

/// A summed loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub loss: f64,
    pub labels: u64,
}

impl Tally {
    /// The loss per label, if there was a label.
    pub fn mean(self) -> Option<f64> {
        (self.labels > 0).then(|| self.loss / self.labels as f64)
    }
}

/// The state of training that is no tensor. Checkpoints hold it by the names of its fields, and of theirs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub clock: Clock,
    /// Of weights, order and dropout.
    pub seed: u64,
    /// Whether each epoch is shuffled.
    pub shuffles: bool,
    pub corpus: Identity,
    /// The most tokens of a target that the weights have been trained on.
    #[serde(default)]
    pub longest_target: usize,
    /// Whether the gradient is the mean. A run that began in version 1 does not say, and its gradient always is.
    pub normalises_gradient: Option<bool>,
    /// Whether the moments of the matrices inside blocks are Muon's.
    #[serde(default)]
    pub is_muon: bool,
    /// Whether the run began with a model's weights.
    #[serde(default)]
    pub is_tuning: bool,
    #[serde(default)]
    pub course: Course,
    /// The updates since the last printed line.
    pub unshown: Tally,
    /// Those of that line.
    pub shown: Tally,
    pub standings: Standings,
    /// The key of a restart that has not reached its end.
    pub restarted_by: Option<u64>,
}

/// Where training starts from.
pub struct Checkpoint {
    pub model: Arc<Transformer>,
    pub record: Record,
    pub weights: Buffer,
    pub state: State<Buffer>,
}

impl Checkpoint {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = native::open(path)?;
        let (mut arrays, notes) = native::contents(path, &file)?;
        let note = |name| notes.get(name).ok_or_else(|| Defect::NoCheckpoint.at(path));
        if !note(VERSION_NOTE)?.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
            return Err(Defect::LaterVersion.at(path));
        }
        let record =
            serde_json::from_str(note("record")?).map_err(|error| Defect::DamagedRecord(error).at(path))?;
        let model = Transformer::new(Description::parse(note("architecture")?, path)?.architecture);
        let weights = native::take_buffer(path, &model.layout, WEIGHTS, &mut arrays)?;
        let mut state = State::EMPTY;
        for (prefix, buffer) in state.named() {
            if arrays.keys().any(|name| name.starts_with(prefix)) {
                *buffer = Some(native::take_buffer(path, &model.layout, prefix, &mut arrays)?);
            }
        }
        Ok(Self { model, record, weights, state })
    }

    /// Whether its state is that of such an `optimiser`.
    pub fn suits(&self, optimiser: Optimiser) -> bool {
        self.state.first_moment.is_none() == matches!(optimiser, Optimiser::Sgd)
            && self.record.is_muon == matches!(optimiser, Optimiser::Muon { .. })
    }

    /// Gives every rank rank 0's, so that only that one reads files.
    pub fn share(own: Option<Self>, collective: &dyn Collective) -> Self {
        let outline = own.as_ref().map(|Self { model, record, state, .. }| {
            (model.architecture.clone(), record.clone(), state.map(|buffer| buffer.len()))
        });
        let (architecture, record, lengths) =
            collective.gather(outline).swap_remove(0).expect("rank 0 has one");
        let mut shared = own.unwrap_or_else(|| {
            let model = Transformer::new(architecture);
            let weights = Buffer::zeroed(model.layout.length);
            Self { model, record, weights, state: lengths.map(|&length| Buffer::zeroed(length)) }
        });
        for buffer in shared.state.named().into_iter().flat_map(|(_, kept)| kept).chain([&mut shared.weights])
        {
            collective.broadcast(bytemuck::cast_slice_mut(buffer));
        }
        shared
    }
}

/// Each of `buffers` comes with its prefix.
pub fn write(
    path: &Path,
    model: &Transformer,
    record: &Record,
    buffers: &[(&str, &[f32])],
) -> Result<(), Error> {
    let arrays = buffers.iter().flat_map(|(prefix, buffer)| native::arrays_of(&model.layout, prefix, buffer));
    let notes = [
        (VERSION_NOTE.to_owned(), VERSION.to_string()),
        ("architecture".to_owned(), model.architecture.to_yaml()),
        ("record".to_owned(), serde_json::to_string(record).expect("plain data can be encoded")),
    ];
    native::write(path, Format::Safetensors, &Vec::from_iter(arrays), notes.into())
}
