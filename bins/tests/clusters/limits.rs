//! Input past a stated limit is refused in little memory, and damage is noticed.

use crate::site::Scratch;

const REFUSED: &str = r#"refused() { (ulimit -d 1500000; exec "${@:2}") >out 2>err <&0 & ends 2 $!; say "$1" err; test ! -s out; }
FIT='pgbm-fit --threads 1 --target y --model model --train'
"#;

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    Scratch::site().script(&format!(
        r#"{REFUSED}
        npy() {{ printf '\x93NUMPY\x01\x00\x76\x00%-118s' "{{'descr': '<f4', 'fortran_order': False, 'shape': ($1), }}"; }}
        printf '1,2\n%.0s' {{1..4000}} >rows; for _ in {{1..10}}; do cat rows rows >twice; mv twice rows; done; gzip rows
        {{ echo x,y | gzip; for _ in {{1..1000}}; do echo rows.gz; done | xargs cat; }} >bomb.csv.gz
        refused '500 times its size' $FIT bomb.csv.gz
        npy '0, 2000000' >wide.npy; refused 'limit is 1048576' $FIT wide.npy
        printf '\xff\xff\xff\x05\0\0\0\0{{' >long.safetensors; refused 'limit of 16 MB' tensor-cat list long.safetensors
        tr '\0' x </dev/zero | head -c 20M >line || true
        head -c 2M line >header; refused 'limit of 1 MiB' $FIT header
        refused 'limit of 16 MiB' $FIT line
        refused 'limit of 16 MiB' trial-push <line
        refused 'limit of 16 MiB' tpe-study init --config /dev/zero
        ln -s /dev/zero endless.spm; refused 'limit of 256 MiB' nmt-vocab --vocab endless.spm --encode </dev/null
        printf '[%.0s' {{1..100000}} >deep
        (printf '{{"space": {{"x": '; cat deep) >deep.json; refused 'deep.json' tpe-study init --config deep.json
        refused 'recursion limit' trial-push <deep.json
        (printf 'seed: '; cat deep) >deep.yml; refused 'deep.yml' nmt-step --config deep.yml
        refused '64' $FIT credit.csv --loss "$(printf '(%.0s' {{1..1000}})pred"
        printf '{{"space": {{%s"x": {{"type": "int", "low": 0, "high": 1}}}}}}' "$(printf '"p%d": {{"type": "int", "low": 0, "high": 1}},' {{1..5000}})" >many.json
        refused '5000\|5,000' tpe-study init --config many.json"#
    ));
}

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
