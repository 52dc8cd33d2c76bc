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
    /// The integers of a histogram.
    pub length: usize,
    pub count: usize,
    pub windows: Buffer<[u32; 4]>,
    pub slots: Buffer<[u32; 2]>,
}

impl Windows {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            features: Vec::new(),
            lanes: 0,
            length: 0,
            count: 0,
            windows: gpu.zeroed(0),
            slots: gpu.zeroed(0),
        }
    }

    /// Makes them those of `layout`. Within one table, its features decide its bins.
    pub fn fit(&mut self, gpu: &Gpu, layout: &Layout, lanes: usize) {
        let features = Vec::from_iter(layout.slots.iter().map(|slot| slot.feature));
        if self.lanes == lanes && self.features == features {
            return;
        }
        let slots =
            Vec::from_iter(layout.slots.iter().map(|slot| [slot.feature as u32, slot.bins.start as u32]));
        let windows = cut(layout, TALLY_VALUES / lanes);
        gpu.write(gpu.room(&mut self.slots, slots.len()), &slots);
        gpu.write(gpu.room(&mut self.windows, windows.len()), &windows);
        (self.features, self.lanes) = (features, lanes);
        (self.length, self.count) = (layout.bins() * lanes, windows.len());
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
