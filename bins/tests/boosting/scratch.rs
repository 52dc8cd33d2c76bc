//! Tables to give the tools.

pub use muster_testing::scratch::number;

pub const CREDIT: &str = include_str!("../../../testdata/credit.csv");

muster_testing::own_scratch!();

impl Scratch {
    /// A folder that holds `credit.csv`.
    pub fn new() -> Self {
        let scratch = Self::empty();
        scratch.write("credit.csv", CREDIT);
        scratch
    }

    /// The model that a `pgbm-fit` line without `--model` writes.
    #[track_caller]
    pub fn model(&self, line: &str) -> Vec<u8> {
        self.exits(0, &format!("{line} --model model"));
        self.read("model")
    }
}

/// Rows of `features` values and then a noisy target, all exact in 32 bits.
pub fn generated(rows: usize, features: usize) -> Vec<Vec<f64>> {
    let mut state = 1u64;
    let mut uniform = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 52) as f64 / 4096.0
    };
    let row = |_| {
        let mut row: Vec<f64> = (0..features).map(|_| uniform()).collect();
        row.push(4.0 * (row[0] - 0.5).abs() + 2.0 * row[features - 1] + uniform() / 4.0);
        row
    };
    (0..rows).map(row).collect()
}

/// Rows under the names that a tensor file gives them.
pub fn csv(rows: &[Vec<f64>]) -> String {
    let header: String = (0..rows[0].len() - 1).map(|column| format!("x{column},")).collect();
    let line =
        |row: &Vec<f64>| row.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(",") + "\n";
    header + "y\n" + &rows.iter().map(line).collect::<String>()
}

/// Rows as `x` in 32 bits and `y` in 64.
pub fn safetensors(rows: &[Vec<f64>]) -> Vec<u8> {
    let width = rows[0].len() - 1;
    let x: Vec<u8> =
        rows.iter().flat_map(|row| &row[..width]).flat_map(|&x| (x as f32).to_le_bytes()).collect();
    let y: Vec<u8> = rows.iter().flat_map(|row| row[width].to_le_bytes()).collect();
    let header = serde_json::json!({
        "x": {"dtype": "F32", "shape": [rows.len(), width], "data_offsets": [0, x.len()]},
        "y": {"dtype": "F64", "shape": [rows.len()], "data_offsets": [x.len(), x.len() + y.len()]},
    })
    .to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &x, &y].concat()
}
