//! Damage to a stored file is noticed.

use crate::site::Scratch;

#[test]
fn a_cut_or_flipped_file_of_any_stored_format_is_noticed() {
    let scratch = Scratch::site();
    let translate = "nmt-translate --vocabs words.yml words.yml --input pairs.src --model";
    let cases = [
        ("credit-v2.model", "model", "pgbm-predict --input credit.csv --model model", 2),
        (
            "credit-v1.checkpoint",
            "m.checkpoint",
            "pgbm-fit --train credit.csv --target Price --max-leaves 4 --n-estimators 1 --variance leaves --model m",
            0,
        ),
        ("transformer/v1.safetensors", "t.safetensors", &format!("{translate} t.safetensors"), 2),
        ("transformer/post.npz", "t.npz", &format!("{translate} t.npz"), 2),
        (
            "transformer/v1.safetensors.checkpoint",
            "c.safetensors.checkpoint",
            "nmt-step -c v1.yml --after 3u --model c.safetensors",
            2,
        ),
        ("digits/v1.statistics", "stats", "onnx-quant layers --statistics stats", 2),
    ];
    for (source, name, line, exit) in cases {
        scratch.exits(0, &format!("cp $TESTDATA/{source} {name}"));
        let whole = scratch.read(name);
        for at in [5, 7, 8].map(|tenths| whole.len() * tenths / 10) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                scratch.write(name, damaged);
                let (_, message) = scratch.exits(exit, line);
                assert!(message.contains(name), "{source} at {at}: {message}");
            }
        }
    }
}
