//! Tables of series to give the tools.

use std::collections::HashMap;

use serde_json::Value;

pub use muster_testing::scratch::number;

muster_testing::own_scratch!();

pub const FIT: &str =
    "pgbm-fit --train sales.csv --target sold --time date --series store,item --known promo --horizon 28";
pub const FORECAST: &str = "pgbm-forecast --model model --history sales.csv --future plan.csv";

impl Scratch {
    /// A folder with `sales.csv`, the promotions of the next 28 days in `plan.csv`, and their sales in `later.csv`.
    pub fn sales(items: usize, days: usize) -> Self {
        let (scratch, files) = (Self::empty(), "-v history=sales.csv -v future=plan.csv -v truth=later.csv");
        scratch.exits(
            0,
            &format!("awk -v items={items} -v days={days} {files} -f $TESTDATA/../scripts/lib/toy-sales.awk"),
        );
        scratch
    }

    /// The same with a quick model.
    pub fn with_model() -> Self {
        let scratch = Self::sales(4, 120);
        scratch.exits(0, &format!("{FIT} --n-estimators 8 --model model"));
        scratch
    }

    /// The lines of a table of `name,t,y`, from a model of it with these `flags`.
    #[track_caller]
    pub fn forecasts(&self, rows: &str, flags: &str) -> Vec<Value> {
        self.write("t.csv", format!("name,t,y\n{rows}"));
        let fit = format!(
            "pgbm-fit --train t.csv --target y --time t --series name --model model {flags} >/dev/null"
        );
        self.json(&format!("{fit} && pgbm-forecast --model model --history t.csv"))
    }

    /// What a table of sales has for each time, under each set of cells that a line's `series` may have.
    pub fn sold(&self, table: &str) -> HashMap<(String, String), f64> {
        let mut sums = HashMap::new();
        for line in String::from_utf8(self.read(table)).unwrap().lines().skip(1) {
            let [date, store, item, brand, _, sold] = Vec::from_iter(line.split(','))[..] else {
                panic!("{line}")
            };
            for name in [&format!("{store} {item}"), store, brand, ""] {
                *sums.entry((name.to_owned(), date.to_owned())).or_default() += sold.parse::<f64>().unwrap();
            }
        }
        sums
    }
}

/// A line's cells between spaces, and its time.
pub fn place(line: &Value) -> (String, String) {
    let cells =
        Vec::from_iter(line["series"].as_object().unwrap().values().map(|cell| cell.as_str().unwrap()));
    (cells.join(" "), line["time"].to_string().replace('"', ""))
}

pub fn list(line: &Value, field: &str) -> Vec<f64> {
    line[field].as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}
