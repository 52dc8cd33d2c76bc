//! A binned table on a device, and how its histograms are cut to fit shared memory.

use muster_gpu::{Buffer, Gpu};

use crate::BinnedTable;
use crate::bins::{PANEL_WIDTH, RowBytes};
use crate::grow::Layout;

/// The integers of a block's tally, as in the kernels.
const TALLY_VALUES: usize = 6144;
/// The most features of a window, so that each warp has at least one row.
const WINDOW_SLOTS: usize = 32;

pub struct Codes {
    /// The panels by row, one after the other.
    pub codes: Buffer<u8>,
    /// The kernels' `Column` of each feature.
    pub columns: Buffer<[u64; 2]>,
}

impl Codes {
    pub fn new(gpu: &Gpu, table: &BinnedTable) -> Self {
        let panels = Vec::from_iter(table.panels.iter().map(|panel| panel.by_row()));
        let mut codes = gpu.zeroed(panels.iter().map(|panel| panel.bytes.len()).sum());
        let mut columns = Vec::new();
        let mut start = 0;
        for RowBytes { bytes, stride, is_wide } in panels {
            gpu.write(&mut codes[start..start + bytes.len()], bytes);
            let column = |place: usize| {
                [(start + (place << u8::from(is_wide))) as u64, stride as u64 | u64::from(is_wide) << 32]
            };
            columns.extend((0..PANEL_WIDTH).map(column));
            start += bytes.len();
        }
        Self { codes, columns: gpu.upload(&columns) }
    }
}

/// The kernels' `Window`s and `Slot`s for one layout.
pub struct Windows {
    features: Vec<usize>,
    lanes: usize,
    pub windows: Buffer<[u32; 4]>,
    pub slots: Buffer<[u32; 2]>,
}

impl Windows {
    pub fn new(gpu: &Gpu, layout: &Layout, lanes: usize) -> Self {
        let features = layout.slots.iter().map(|slot| slot.feature).collect();
        let slots = layout.slots.iter().map(|slot| [slot.feature as u32, slot.bins.start as u32]);
        let windows = gpu.upload(&cut(layout, TALLY_VALUES / lanes));
        Self { features, lanes, windows, slots: gpu.upload(&Vec::from_iter(slots)) }
    }

    /// Within one table, a layout's features decide its bins.
    pub fn are_for(&self, layout: &Layout, lanes: usize) -> bool {
        self.lanes == lanes && layout.slots.iter().map(|slot| &slot.feature).eq(&self.features)
    }
}

/// Windows of whole features, but for a feature that has more than `most_bins`.
fn cut(layout: &Layout, most_bins: usize) -> Vec<[u32; 4]> {
    let (mut windows, mut bin) = (Vec::new(), 0);
    while bin < layout.bins() {
        let first = layout.slots.partition_point(|slot| slot.bins.end <= bin);
        let fitting = layout.slots[first..]
            .iter()
            .take(WINDOW_SLOTS)
            .take_while(|slot| slot.bins.end <= bin + most_bins);
        let (slots, end) =
            (1..).zip(fitting).last().map_or((1, bin + most_bins), |(count, last)| (count, last.bins.end));
        windows.push([first, slots, bin, end - bin].map(|number| number as u32));
        bin = end;
    }
    windows
}
