//! `tensor-cat` and `allreduce` as users run them.

#[cfg(feature = "mpi")]
mod ranks;

use serde_json::{Value, json};

use muster_testing::shell;

muster_testing::own_scratch!();

impl Scratch {
    /// A folder that holds `numpy.npz`.
    fn new() -> Self {
        let folder = Self::empty();
        folder.write("numpy.npz", include_bytes!("../../../testdata/numpy.npz"));
        folder
    }

    /// Checks that a line gives exit 2 and one message that holds `words`, and writes no `out.*`.
    #[track_caller]
    fn refuses_whole(&self, line: &str, words: &str) {
        self.refuses(&format!("{{ {line}; }} >/dev/null"), words);
        self.exits(1, "compgen -G 'out.*'");
    }
}

fn tensor(name: &str, dtype: &str, shape: &[usize], data: Value) -> Value {
    json!({"name": name, "dtype": dtype, "shape": shape, "data": data})
}

#[test]
fn numpys_tensors_are_read_exactly() {
    let expected = [
        tensor("w", "F32", &[2, 3], json!([0.1, 2.0, 3.0, 4.0, 5.0, "NaN"])),
        tensor("n", "I64", &[2], json!([(1_i64 << 62) + 1, -1])),
        tensor("h", "F16", &[], json!([1.5])),
        tensor("b", "BOOL", &[2], json!([1, 0])),
        tensor("e", "F64", &[0, 2], json!([])),
    ];
    assert_eq!(Scratch::new().json("tensor-cat convert numpy.npz"), expected);
}

#[test]
fn every_format_gives_back_what_went_in() {
    let folder = Scratch::new();
    let chain = "tensor-cat convert numpy.npz a.safetensors && tensor-cat convert a.safetensors | tensor-cat convert - b.npz";
    assert_eq!(folder.json(&format!("{chain} && tensor-cat compare b.npz numpy.npz")).len(), 5);
    let chain = "tensor-cat convert numpy.npz w.npy --tensor w && tensor-cat convert w.npy w.csv && tensor-cat convert w.csv back.npy --dtype f32";
    assert_eq!(
        folder.exits(0, &format!("{chain} && cmp w.npy back.npy && cat w.csv")).0,
        "x0,x1,x2\n0.1,2.0,3.0\n4.0,5.0,NaN\n"
    );
    let european = r"printf '\xef\xbb\xbf;a;b\r\n0;0,5;2\r\n\r\n' | tensor-cat convert -";
    assert_eq!(folder.json(european), [tensor("x", "F64", &[1, 2], json!([0.5, 2.0]))]);
}

#[test]
fn json_lines_are_read_however_they_were_saved() {
    let folder = Scratch::new();
    let line = tensor("größe", "I8", &[2], json!([1, 2]));
    let utf16 = Vec::from_iter(format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    folder.write("utf16", utf16);
    folder.write("latin1", Vec::from_iter(line.to_string().chars().map(|letter| letter as u8)));
    for tool in ["tensor-cat convert -", "allreduce"] {
        for source in ["cat utf16", "cat latin1", "gzip <utf16"] {
            assert_eq!(folder.json(&format!("{source} | {tool}")), std::slice::from_ref(&line), "{source}");
        }
    }
}

#[test]
fn strings_beside_tensors_and_records_are_read() {
    let folder = Scratch::new();
    let listed = folder.json("tensor-cat list $TESTDATA/tables/named.npz");
    assert_eq!(listed[2], json!({"name": "names", "dtype": "<U1", "shape": [2]}));
    let (_, note) = folder.exits(0, "tensor-cat convert $TESTDATA/tables/named.npz a.safetensors");
    assert!(note.contains("\"names\" holds <U1, which is no tensor"), "{note}");
    assert_eq!(folder.json("tensor-cat compare a.safetensors $TESTDATA/tables/named.npz").len(), 2);
    let at = &folder.json("tensor-cat convert $TESTDATA/tables/records.npy --tensor at")[0];
    assert_eq!((&at["shape"], &at["data"][18], &at["data"][19]), (&json!([60, 2]), &json!(2), &json!(-1)));
}

#[test]
fn no_integer_is_rounded() {
    let folder = Scratch::new();
    let halves = folder.json("tensor-cat convert numpy.npz --dtype bf16");
    assert_eq!(
        (&halves[0]["dtype"], &halves[1]),
        (&json!("BF16"), &tensor("n", "I64", &[2], json!([(1_i64 << 62) + 1, -1])))
    );
    let ids = folder.json(r"printf 'id\n9007199254740993\n2\n' | tensor-cat convert -");
    assert_eq!(ids, [tensor("x", "I64", &[2, 1], json!([(1_i64 << 53) + 1, 2]))]);
    for (line, words) in [
        (
            "tensor-cat convert numpy.npz out.npy --tensor n --dtype f64",
            "value 0 of \"n\" is 4611686018427387905",
        ),
        (r"printf 'a\n70000\n' | tensor-cat convert - out.npy --dtype f16", "is 70000.0, which is no F16"),
        (r"printf 'a\n9007199254740993\n0.5\n' | tensor-cat convert - out.npy", "no type holds both"),
    ] {
        folder.refuses_whole(line, words);
    }
}

#[test]
fn a_summary_is_of_the_finite_values() {
    let folder = Scratch::new();
    assert_eq!(
        folder.json("tensor-cat list numpy.npz")[1],
        json!({"name": "n", "dtype": "I64", "shape": [2]})
    );
    let summaries = folder.json("tensor-cat summary numpy.npz");
    let w = &summaries[0];
    assert_eq!((&w["min"], &w["max"], &w["non_finite"]), (&json!(0.1), &json!(5.0), &json!(1)));
    // numpy.nanmean and numpy.nanstd.
    assert!(
        (w["mean"].as_f64().unwrap() - 2.82).abs() < 1e-6
            && (w["sd"].as_f64().unwrap() - 1.688076).abs() < 1e-6
    );
    assert_eq!((&summaries[1]["max"], &summaries[4]["mean"]), (&json!((1_i64 << 62) + 1), &Value::Null));
}

#[test]
fn a_comparison_finds_values_names_and_shapes_that_differ() {
    let folder = Scratch::new();
    let changed = |edit: &str, flags: &str| {
        format!("tensor-cat convert numpy.npz | sed '{edit}' | tensor-cat compare - numpy.npz {flags}")
    };
    folder.exits(0, &changed("s/4.0,/4.5,/", "--atol 0.25 --rtol 0.0625"));
    let (lines, _) = folder.exits(1, &changed("s/4.0,/4.5,/", "--rtol 0.1"));
    assert_eq!(
        shell::json_lines(&lines)[0],
        json!({"name": "w", "equal": false, "differing": 1, "first": 3, "max_difference": 0.5})
    );
    for edit in ["s/905,/904,/", "s/\"NaN\"/0/", "s/2,3/3,2/", "s/\"b\"/\"c\"/", "$d"] {
        folder.exits(1, &changed(edit, "--atol 0.5"));
    }
}

#[test]
fn bad_input_is_named_and_writes_nothing() {
    let folder = Scratch::new();
    for (line, words) in [
        ("tensor-cat list missing.npy", "missing.npy: No such file"),
        ("head -c 300 numpy.npz | tensor-cat list -", "not a whole .npz"),
        (
            "tensor-cat convert numpy.npz --to safetensors | head -c -1 | tensor-cat list -",
            "not a whole safetensors",
        ),
        ("tensor-cat list numpy.npz --tensor W", "did you mean \"w\"?"),
        (
            "tensor-cat convert numpy.npz out.npy",
            "there are 5; write another format, or pick one with --tensor",
        ),
        ("tensor-cat convert numpy.npz out.txt", "is no format"),
        ("tensor-cat convert numpy.npz out.npz --dtype i32", "value 0 of \"w\" is 0.1"),
        ("tensor-cat convert numpy.npz out.npz --tensor w --dtype bf16", "NumPy has no type BF16"),
        (r"printf '1,2\n3,4\n' | tensor-cat convert - out.npy", "put a header"),
        (r"printf 'a,b\n3,x\n' | tensor-cat convert - out.npy", "line 2"),
        (
            r#"echo '{"name":"a","dtype":"F32","shape":[3],"data":[1]}' | tensor-cat list -"#,
            "line 1: \"a\" has 1 values",
        ),
        ("allreduce --input numpy.npz", "--output needs"),
    ] {
        folder.refuses_whole(line, words);
    }
}

#[test]
fn alone_allreduce_changes_nothing_and_only_it_loads_mpi() {
    let folder = Scratch::new();
    for op in ["sum", "mean", "min", "max"] {
        folder.exits(0, &format!("allreduce --op {op} --input numpy.npz --output r.safetensors && tensor-cat compare r.safetensors numpy.npz"));
    }
    let loads_mpi = |tool| folder.exits(0, &format!("ldd \"$(command -v {tool})\"")).0.contains("libmpi");
    assert_eq!(["allreduce", "tensor-cat"].map(loads_mpi), [cfg!(feature = "mpi"), false]);
}
