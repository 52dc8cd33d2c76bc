//! Each fast kernel against a naive one in doubles, on every instruction set of this CPU and on awkward sizes.

use muster_cpu::mix;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn config() -> Config {
    Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn random(count: usize, seed: u64) -> Vec<f32> {
    (0..count as u64).map(|at| (mix(seed, at) >> 40) as f32 / (1 << 23) as f32 - 1.0).collect()
}

/// Values that bfloat16 holds exactly, so that one tolerance serves all precisions.
fn coarse(count: usize, seed: u64) -> Vec<f32> {
    random(count, seed).into_iter().map(|value| f32::from_bits(value.to_bits() & 0xffff_0000)).collect()
}

fn all_kernels() -> impl Iterator<Item = Kernels> {
    let rounding = Cpu { precision: Precision::BFloat16, ..Cpu::default() };
    all_cpus().chain([rounding]).map(|cpu| Kernels::new(cpu, 80, 100))
}

fn all_cpus() -> impl Iterator<Item = Cpu> {
    Simd::available().into_iter().map(|simd| Cpu { simd, ..Cpu::default() })
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f64], tolerance: f64, kernels: &Kernels) {
    assert_eq!(found.len(), expected.len());
    for (at, (&found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (f64::from(found) - expected).abs() <= tolerance * (1.0 + expected.abs());
        assert!(is_close, "{}: value {at} is {found}, not {expected}", kernels.cpu.name());
    }
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn transposed(matrix: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| matrix.iter().skip(column).step_by(columns).copied()).collect()
}

fn naive_product(left: &[f32], right: &[f32], depth: usize) -> Vec<f64> {
    let right = transposed(right, right.len() / depth);
    let dot = |row: &[f32], column: &[f32]| {
        row.iter().zip(column).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
    };
    left.chunks(depth).flat_map(|row| right.chunks(depth).map(move |column| dot(row, column))).collect()
}

fn naive_softmax(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|value| value.exp()).sum();
    row.iter().map(|value| value.exp() / sum).collect()
}

/// The gradient of `function`'s outputs, weighed by `slopes`, by central differences.
fn naive_gradient(input: &[f32], slopes: &[f32], function: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    const STEP: f64 = 1e-6;
    let moved = |at: usize, step: f64| -> f64 {
        let mut input = widen(input);
        input[at] += step;
        function(&input).iter().zip(slopes).map(|(value, &slope)| value * f64::from(slope)).sum()
    };
    (0..input.len()).map(|at| (moved(at, STEP) - moved(at, -STEP)) / (2.0 * STEP)).collect()
}

fn naive_attention(input: Attended<'_>, [queries, keys, values]: [&[f64]; 3]) -> Vec<f64> {
    let (width, stride) = (input.heads.width, input.heads.width * input.heads.count);
    let mut output = Vec::new();
    for (span, row) in input.spans.iter().flat_map(|span| span.queries.clone().map(move |row| (span, row))) {
        let seen = span.keys.start..if input.is_causal { row + 1 } else { span.keys.end };
        for head in 0..input.heads.count {
            let at = |row: usize, column: usize| row * stride + head * width + column;
            let score = |key| (0..width).map(|c| queries[at(row, c)] * keys[at(key, c)]).sum::<f64>();
            let weights =
                naive_softmax(&Vec::from_iter(seen.clone().map(|key| score(key) / (width as f64).sqrt())));
            let kept = |key| input.mask.map_or(1.0, |mask| mask.of_head(head).factors(row)(key).into());
            let term = |c, key: usize| weights[key] * kept(key) * values[at(seen.start + key, c)];
            output.extend((0..width).map(|c| (0..seen.len()).map(|key| term(c, key)).sum::<f64>()));
        }
    }
    output
}

fn naive_norm(input: &[f64], scale: &[f64], bias: &[f64]) -> Vec<f64> {
    let normalise = |row: &[f64]| {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
        Vec::from_iter(
            (0..row.len()).map(|at| (row[at] - mean) / (variance + 1e-6).sqrt() * scale[at] + bias[at]),
        )
    };
    input.chunks(scale.len()).flat_map(normalise).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn products_with_each_finish(rows in 1..30usize, depth in 1..700usize, columns in 1..600usize) {
        let (left, right) = (coarse(rows * depth, 1), coarse(depth * columns, 2));
        let (bias, before) = (random(columns, 3), random(rows * columns, 4));
        let plain = naive_product(&left, &right, depth);
        for mut kernels in all_kernels() {
            let (mut packed, mut turned) = (Packed::new(depth, columns), Packed::new(depth, columns));
            packed.fill(kernels.cpu, &right, false);
            turned.fill(kernels.cpu, &transposed(&right, columns), true);
            prop_assert!(*packed.words == *turned.words);
            for finish in [Finish::Set, Finish::Add, Finish::Bias(&bias[..]), Finish::BiasRelu(&bias), Finish::Gate(&before)] {
                let finished = |(at, &value): (usize, &f64)| match finish {
                    Finish::Set => value,
                    Finish::Add => value + f64::from(before[at]),
                    Finish::Bias(_) => value + f64::from(bias[at % columns]),
                    Finish::BiasRelu(_) => (value + f64::from(bias[at % columns])).max(0.0),
                    Finish::Gate(_) => if before[at] > 0.0 { value } else { 0.0 },
                };
                let mut output = before.clone();
                kernels.product(&left, &packed, &mut output, finish);
                assert_close(&output, &Vec::from_iter(plain.iter().enumerate().map(finished)), 3e-5, &kernels);
            }
        }
    }

    #[test]
    fn outer_products(rows in 1..600usize, m in 1..120usize, n in 1..560usize) {
        let (left, right) = (coarse(rows * m, 1), coarse(rows * n, 2));
        let plus_one = |values: Vec<f64>| Vec::from_iter(values.into_iter().map(|value| value + 1.0));
        let expected = plus_one(naive_product(&transposed(&left, m), &right, rows));
        let expected_columns = plus_one(naive_product(&vec![1.0; rows], &right, rows));
        for mut kernels in all_kernels() {
            let (mut sums, mut column_sums) = (vec![1.0; m * n], vec![1.0; n]);
            kernels.add_outer_products(rows, &left, &right, &mut sums, Some(&mut column_sums));
            assert_close(&sums, &expected, 3e-5, &kernels);
            assert_close(&column_sums, &expected_columns, 3e-5, &kernels);
        }
    }

    #[test]
    fn attention_and_its_gradient(
        (queries, keys, width) in prop_oneof![(1..40usize, 1..40usize, 1..4usize), (1..5usize, 1..5usize, 1..40usize)],
        is_causal: bool,
        drops: bool,
    ) {
        let keys = if is_causal { queries } else { keys };
        let spans = [Span { queries: 0..2, keys: 0..2 }, Span { queries: 2..2 + queries, keys: 2..2 + keys }];
        let [q, k, v, slopes] = [(queries, 1), (keys, 2), (keys, 3), (queries, 4)]
            .map(|(rows, seed)| random((rows + 2) * 2 * width, seed));
        let row_keys = Vec::from_iter(0..queries as u64 + 2);
        let mask = drops.then_some(Mask { keys: &row_keys, site: 1, rate: 0.3 });
        let heads = Heads { count: 2, width };
        let input: Attended<'_> = Attended { heads, queries: &q, keys: &k, values: &v, spans: &spans, is_causal, mask };
        let wide = [&q, &k, &v].map(|matrix| widen(matrix));
        let expected = [
            naive_gradient(&q, &slopes, |q| naive_attention(input, [q, &wide[1], &wide[2]])),
            naive_gradient(&k, &slopes, |k| naive_attention(input, [&wide[0], k, &wide[2]])),
            naive_gradient(&v, &slopes, |v| naive_attention(input, [&wide[0], &wide[1], v])),
        ];
        for mut kernels in all_kernels() {
            let [mut output, mut dq, mut dk, mut dv] = [&q, &q, &k, &v].map(|like| vec![f32::NAN; like.len()]);
            kernels.attend(input, &mut output);
            assert_close(&output, &naive_attention(input, [&wide[0], &wide[1], &wide[2]]), 1e-5, &kernels);
            kernels.attend_backward(input, &slopes, [&mut dq, &mut dk, &mut dv]);
            for (found, expected) in [dq, dk, dv].iter().zip(&expected) {
                assert_close(found, expected, 1e-5, &kernels);
            }
        }
    }

    #[test]
    fn layer_norm_and_its_gradient(width in 3..50usize) {
        let [input, slopes, scale, bias] = [(3, 1), (3, 2), (1, 3), (1, 4)].map(|(rows, seed)| random(rows * width, seed));
        let wide = [&input, &scale, &bias].map(|values| widen(values));
        for kernels in all_kernels() {
            let (mut output, mut found) = (vec![0.0; input.len()], slopes.clone());
            kernels.normalise(&input, [&scale, &bias], &mut output);
            assert_close(&output, &naive_norm(&wide[0], &wide[1], &wide[2]), 1e-5, &kernels);
            let (mut scales, mut biases) = (vec![0.0; width], vec![0.0; width]);
            kernels.normalise_backward(&input, &scale, &mut found, [&mut scales, &mut biases]);
            assert_close(&found, &naive_gradient(&input, &slopes, |x| naive_norm(x, &wide[1], &wide[2])), 1e-5, &kernels);
            assert_close(&scales, &naive_gradient(&scale, &slopes, |x| naive_norm(&wide[0], x, &wide[2])), 1e-5, &kernels);
            assert_close(&biases, &naive_gradient(&bias, &slopes, |x| naive_norm(&wide[0], &wide[1], x)), 1e-5, &kernels);
        }
    }

    /// Half of the weights are as large as any, which would overflow AVX2's sums if their pairs had no room.
    #[test]
    fn quantised_products(rows in 1..20usize, depth in 1..300usize, columns in 1..150usize, is_transposed: bool) {
        let (left, bias) = (random(rows * depth, 1), random(columns, 3));
        let right = Vec::from_iter(random(depth * columns, 2).into_iter().map(|value| (2.0 * value).clamp(-1.0, 1.0)));
        let products = naive_product(&left, &right, depth).into_iter().zip(bias.iter().cycle());
        let expected = Vec::from_iter(products.map(|(product, &bias)| (product + f64::from(bias)).max(0.0)));
        let stored = if is_transposed { transposed(&right, columns) } else { right };
        let mut results = Vec::new();
        for mut kernels in all_kernels() {
            let (mut quantised, mut output) = (integer::Quantised::new(depth, columns), vec![0.0; rows * columns]);
            quantised.fill(kernels.cpu, &stored, is_transposed);
            kernels.quantised_product(&left, &quantised, &mut output, Finish::BiasRelu(&bias));
            assert_close(&output, &expected, 0.015 * (depth as f64).sqrt(), &kernels);
            results.push(output);
        }
        prop_assert!(results.iter().all(|output| *output == results[0]));
    }

    /// The momentum is the sum of three outer products of orthogonal waves, whose sizes differ twenty times.
    #[test]
    fn muon_keeps_singular_vectors_and_evens_out_their_values(rows in 4..90usize, columns in 4..90usize) {
        let wave = |order: usize, at: usize, length: usize| {
            (std::f64::consts::PI * order as f64 * (at as f64 + 0.5) / length as f64).cos() * (2.0 / length as f64).sqrt()
        };
        let term = |order, at: usize| wave(order, at / columns, rows) * wave(4 - order, at % columns, columns);
        let mixed = |sizes: [f64; 3]| Vec::from_iter((0..rows * columns).map(|at| (1..4).map(|order| sizes[order - 1] * term(order, at)).sum::<f64>()));
        let gradient = Vec::from_iter(mixed([40.0, 9.0, 2.0]).into_iter().map(|value| value as f32));
        let rate = 1.0 / (0.2 * (rows.max(columns) as f32).sqrt());
        let muon = Muon { step: Step { scale: 0.5, rate }, momentum: 0.9, epsilon: 1e-9, decay: 0.0 };
        for kernels in all_kernels() {
            let [mut moved, mut moment] = [(); 2].map(|()| vec![0.0; rows * columns]);
            let mut own = Orthogonaliser::new(kernels.cpu, [[rows, columns]].into_iter());
            own.step(muon, [rows, columns], &mut moved, &gradient, &mut moment);
            let along = [1, 2, 3].map(|order| moved.iter().enumerate().map(|(at, &value)| f64::from(value) * term(order, at)).sum::<f64>());
            prop_assert!(along.iter().all(|size| (-1.39..-0.61).contains(size)), "{:?}", along);
            assert_close(&moved, &mixed(along), 1e-4, &kernels);
            assert_close(&moment, &mixed([2.0, 0.45, 0.1]), 1e-6, &kernels);
        }
    }

    #[test]
    fn narrowing_in_place_rounds_each_value(count in 0..700usize) {
        let values = random(count, 1);
        let expected = Vec::from_iter(values.iter().map(|&value| half::bf16::from_f32(value).to_f32()));
        for cpu in all_cpus() {
            let (mut narrow, mut sums) = (values.clone(), vec![0.0; count]);
            cpu.narrow(&mut narrow);
            cpu.add_narrow(&mut sums, &bytemuck::cast_slice(&narrow)[..count]);
            cpu.widen(&mut narrow);
            prop_assert_eq!([&narrow, &sums], [&expected; 2]);
        }
    }

    #[test]
    fn cross_entropy_and_best_words(words in 6..90usize, smoothing in 0.0..0.5f32) {
        let logits = Vec::from_iter(random(words, 1).into_iter().map(|logit| 40.0 * logit));
        let naive = |logits: &[f64]| {
            let logs = Vec::from_iter(naive_softmax(logits).into_iter().map(f64::ln));
            let smoothing = f64::from(smoothing);
            vec![-(1.0 - smoothing) * logs[2] - smoothing * logs.iter().sum::<f64>() / words as f64]
        };
        let mut ranked = Vec::from_iter(0..words as u32);
        ranked.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
        for kernels in all_kernels() {
            let (mut slopes, mut sums, mut best) = (logits.clone(), vec![0.0; words], Vec::new());
            let loss = kernels.cross_entropy(&mut slopes, &[2], smoothing, Some(&mut sums));
            assert_close(&[loss as f32], &naive(&widen(&logits)), 1e-5, &kernels);
            assert_close(&slopes, &naive_gradient(&logits, &[1.0], naive), 1e-5, &kernels);
            prop_assert_eq!(sums, slopes);
            let beams = crate::backend::LiveBeams { scores: &[-1.0], sentences: &[0], places: &[4], banned: &ranked[..1] };
            kernels.best_extensions((&mut logits.clone(), true), 0..1, beams, std::slice::from_mut(&mut best));
            prop_assert_eq!(&Vec::from_iter(best.iter().map(|best| best.word)), &ranked[1..5]);
            let expected = naive_softmax(&widen(&logits))[ranked[1] as usize].ln() - 1.0;
            assert_close(&[best[0].score], &[expected], 1e-5, &kernels);
        }
    }
}

#[test]
fn activations_and_their_gradients_hold_far_into_the_tails() {
    let input = Vec::from_iter((-60..=60).map(|at| (at as f32 / 12.0).powi(3)));
    let swish: fn(f64) -> f64 = |x| x / (1.0 + (-x).exp());
    let gelu: fn(f64) -> f64 = |x| x * 0.5 * libm::erfc(-x / 2f64.sqrt());
    for (activation, naive) in [(Activation::Swish, swish), (Activation::Gelu, gelu)] {
        let naive = |input: &[f64]| Vec::from_iter(input.iter().copied().map(naive));
        for kernels in all_kernels() {
            let (mut output, mut slopes) = (input.clone(), vec![1.0; input.len()]);
            let expected = naive_gradient(&input, &slopes, naive);
            kernels.activate(activation, &input, &mut output);
            kernels.activate_backward(activation, &input, &mut slopes);
            assert_close(&output, &naive(&widen(&input)), 1e-6, &kernels);
            assert_close(&slopes, &expected, 3e-6, &kernels);
        }
    }
}

#[test]
fn dropout_keeps_the_mean_and_neighbours_are_independent() {
    let keys = Vec::from_iter(0..400);
    let mut values = vec![1.0; 400 * 250];
    all_kernels().next().unwrap().drop_out(Mask { keys: &keys, site: 3, rate: 0.25 }, &mut values);
    for lag in [0, 1, 2, 16, 250] {
        let both = values.iter().zip(&values[lag..]).filter(|&(&a, &b)| a == 0.0 && b == 0.0).count();
        let expected = if lag == 0 { 0.25 } else { 0.0625 };
        assert!((both as f64 / values.len() as f64 - expected).abs() < 0.005, "lag {lag}: {both}");
    }
    assert!((values.iter().map(|&value| f64::from(value)).sum::<f64>() / 1e5 - 1.0).abs() < 0.01);
}

#[test]
fn all_instruction_sets_update_to_the_same_bits() {
    let adam = Adam { betas: [0.9, 0.98], corrections: [10.0, 50.0], epsilon: 1e-9, decay: 0.01 };
    let update = |cpu: Cpu| {
        let [mut parameters, gradient, mut first, mut average] = [1, 2, 3, 4].map(|seed| random(1001, seed));
        let scale = cpu.sum_of_squares(&gradient, 0.3).recip() as f32;
        cpu.adam(Step { scale, rate: 0.1 }, adam, &mut parameters, &gradient, [&mut first, &mut [0.5; 1001]]);
        cpu.smooth(0.3, &mut average, &parameters);
        average
    };
    let results = Vec::from_iter(all_cpus().map(update));
    assert!(results.iter().all(|result| *result == results[0]));
}
