//! All that training needs to go on, in one safetensors file, which is replaced whole or not at all.

use std::path::Path;

use muster_collective::Collective;
use muster_tensor::Format;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::patience::Standings;
use crate::Error;
use crate::corpus::Identity;
use crate::kernels::Buffer;
use crate::model::{Architecture, Transformer, file};
use crate::options::{Options, TRAINER};

const VERSION: u32 = 2;
const VERSION_NOTE: &str = "muster-checkpoint";
/// What stands before the names of each buffer's tensors.
const PREFIXES: [&str; 4] = ["weights/", "first-moment/", "second-moment/", "average/"];

/// A summed loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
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

/// The state of training that is no tensor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// How far it has come.
    pub clock: Clock,
    /// Of weights, order and dropout.
    pub seed: u64,
    /// Whether each epoch is shuffled.
    pub shuffles: bool,
    /// What it trains on.
    pub corpus: Identity,
    /// The most tokens of a target that the weights have been trained on.
    #[serde(default)]
    pub longest_target: usize,
    /// What `normalize-gradient` was. A run that began in version 1 has none, and its gradient is always the mean.
    pub normalises_gradient: Option<bool>,
    /// The updates since the last printed line.
    pub unshown: Tally,
    /// Those of that line.
    pub shown: Tally,
    /// What validation has found.
    pub standings: Standings,
    /// A hash of the options of a `--restart` that has not reached its end.
    pub restarted_by: Option<u64>,
}

/// Where training starts from.
pub struct State {
    /// The model's plan.
    pub model: Transformer,
    /// All but the tensors.
    pub record: Record,
    /// The weights, then Adam's moments and the average, where those exist.
    pub(super) buffers: [Option<Buffer>; 4],
}

impl State {
    /// Reads a checkpoint.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = file::open(path)?;
        let (mut arrays, notes) = file::contents(path, &file)?;
        let note = |name| {
            notes
                .get(name)
                .ok_or_else(|| Error::file(path, "this is no checkpoint of nmt-step; move it away"))
        };
        if !note(VERSION_NOTE)?.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
            return Err(Error::file(path, "a later Muster wrote this checkpoint; upgrade to go on with it"));
        }
        let record = serde_json::from_str(note("record")?)
            .map_err(|error| Error::file(path, format!("it is damaged ({error}); copy it again")))?;
        let (model, mut buffers) = (plan(note("architecture")?)?, [const { None }; 4]);
        for (at, prefix) in PREFIXES.into_iter().enumerate() {
            if at == 0 || arrays.keys().any(|name| name.starts_with(prefix)) {
                buffers[at] = Some(file::take_buffer(path, model.layout(), prefix, &mut arrays)?);
            }
        }
        Ok(Self { model, record, buffers })
    }

    /// Gives every rank rank 0's state, so that only that one reads files.
    pub fn share(own: Option<Self>, collective: &dyn Collective) -> Result<Self, Error> {
        let outline = own.as_ref().map(|own| {
            (
                own.model.architecture().to_yaml(),
                own.record.clone(),
                own.buffers.each_ref().map(Option::is_some),
            )
        });
        let (architecture, record, has_buffers) =
            collective.gather(outline).swap_remove(0).expect("rank 0 has the state");
        let mut state = match own {
            Some(own) => own,
            None => {
                let model = plan(&architecture)?;
                let buffers = has_buffers.map(|has| has.then(|| Buffer::zeroed(model.layout().length())));
                Self { model, record, buffers }
            }
        };
        for buffer in state.buffers.iter_mut().flatten() {
            collective.broadcast(bytemuck::cast_slice_mut(buffer));
        }
        Ok(state)
    }
}

fn plan(architecture: &str) -> Result<Transformer, Error> {
    Architecture::from_options(&Options::parse(TRAINER, architecture, "the checkpoint")?)
        .map(Transformer::new)
}

/// `buffers` are in the order of [`State::buffers`].
pub fn write(
    path: &Path,
    model: &Transformer,
    record: &Record,
    buffers: [Option<&[f32]>; 4],
) -> Result<(), Error> {
    let present = PREFIXES.into_iter().zip(buffers).filter_map(|(prefix, buffer)| Some((prefix, buffer?)));
    let arrays: Vec<_> =
        present.flat_map(|(prefix, buffer)| file::arrays_of(model.layout(), prefix, buffer)).collect();
    let notes = [
        (VERSION_NOTE, VERSION.to_string()),
        ("architecture", model.architecture().to_yaml()),
        ("record", serde_json::to_string(record).expect("plain data can be encoded")),
    ];
    file::write(path, Format::Safetensors, &arrays, notes.map(|(name, note)| (name.to_owned(), note)).into())
}
