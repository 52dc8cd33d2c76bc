//! Tables whose true distributions are known, and the forecasts that the tools make of them.

use std::fmt::Write;

use crate::scratch::{Scratch, number};

pub struct Draws(pub u64);

impl Draws {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    pub fn poisson(&mut self, mean: f64) -> f64 {
        poisson_quantile(mean, self.uniform())
    }
}

pub fn poisson_quantile(mean: f64, level: f64) -> f64 {
    let (mut count, mut chance, mut below) = (0.0, (-mean).exp(), 0.0);
    while below + chance < level && chance > 0.0 {
        (below, count) = (below + chance, count + 1.0);
        chance *= mean / count;
    }
    count
}

pub type Row = Vec<f64>;

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

impl Scratch {
    pub fn write_rows(&self, name: &str, header: &str, rows: &[Row]) {
        let mut text = format!("{header}\n");
        for row in rows {
            writeln!(text, "{}", Vec::from_iter(row.iter().map(f64::to_string)).join(",")).unwrap();
        }
        self.write(name, text);
    }

    /// Writes `train.csv` and `test.csv`, whose rows are `a`, `b`, `c` and the `target` of those. Returns the latter's.
    pub fn draw(&self, counts: [usize; 2], target: impl Fn(&[f64], &mut Draws) -> f64) -> Vec<Row> {
        let draws = &mut Draws(7);
        let [train, test] = counts.map(|count| {
            Vec::from_iter((0..count).map(|_| {
                let mut row = Vec::from_iter((0..3).map(|_| draws.uniform()));
                row.push(target(&row, draws));
                row
            }))
        });
        self.write_rows("train.csv", "a,b,c,y", &train);
        self.write_rows("test.csv", "a,b,c,y", &test);
        test
    }

    /// As [`Scratch::chosen_forecasts`], from a plain run: of 100 trees, unless `flags` has a count.
    #[track_caller]
    pub fn forecasts(&self, flags: &str, levels: &str) -> Vec<Row> {
        let trees = if flags.contains("--n-estimators") { "" } else { "--n-estimators 100" };
        self.chosen_forecasts(&format!("{flags} {trees}"), levels)
    }

    /// Trains on `train.csv` with `flags`. For each row of `test.csv`: the mean, the sd, and the quantiles at `levels`.
    #[track_caller]
    pub fn chosen_forecasts(&self, flags: &str, levels: &str) -> Vec<Row> {
        let fit =
            format!("pgbm-fit --train train.csv --target y --model model --threads 1 {flags} >/dev/null");
        let lines =
            self.json(&format!("{fit} && pgbm-predict --model model --input test.csv --quantiles {levels}"));
        let row = |line: &serde_json::Value| {
            let quantiles =
                line["quantiles"].as_array().unwrap().iter().map(|quantile| quantile.as_f64().unwrap());
            [number(line, "mean"), number(line, "sd")].into_iter().chain(quantiles).collect()
        };
        lines.iter().map(row).collect()
    }

    #[track_caller]
    pub fn means(&self, flags: &str) -> Vec<f64> {
        self.forecasts(&format!("--variance leaves {flags}"), "0.5").into_iter().map(|row| row[0]).collect()
    }

    /// Writes the daily sales of 60 items in 3 departments and 4 stores, and returns the last fifth of the days,
    /// which are `test.csv`. Items differ widely, and a store's weather moves all its sales a little.
    pub fn sales(&self) -> Vec<Row> {
        let draws = &mut Draws(3);
        let appeals = Vec::from_iter((0..240).map(|_| 8.0 + 12.0 * draws.uniform()));
        let mut rows = Vec::new();
        for (day, store) in (0..100).flat_map(|day| (0..4).map(move |store| (day, store))) {
            let weather = (6.0 * draws.uniform()).ceil();
            for item in 0..60 {
                let (price, department) = (draws.uniform(), item % 3);
                let shared = 1.5 * (weather + department as f64).sin() + ((day % 7 + store) as f64).cos();
                let level = appeals[store * 60 + item] * (1.5 - price) + shared;
                rows.push(vec![
                    day as f64,
                    (day % 7) as f64,
                    store as f64,
                    department as f64,
                    item as f64,
                    weather,
                    price,
                    draws.poisson(level),
                ]);
            }
        }
        let (header, test) = ("day,weekday,store,department,item,weather,price,y", rows.split_off(80 * 240));
        self.write_rows("train.csv", header, &rows);
        self.write_rows("test.csv", header, &test);
        test
    }
}

#[track_caller]
pub fn assert_alike(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance * (1.0 + expected.abs()), "{found} is not {expected}");
    }
}
