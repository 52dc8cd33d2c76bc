//! `allreduce` under a real `mpirun`.

use serde_json::{Value, json};

use crate::{Scratch, tensor};

const REDUCE: &str = "mpirun -n 3 allreduce --input 'part.{rank}.npz' --output out.safetensors --op";

/// Gives each of three ranks a file of its tensors.
fn with_parts(tensors: impl Fn(usize) -> Vec<Value>) -> Scratch {
    let folder = Scratch::new();
    for rank in 0..3 {
        let lines: Vec<String> = tensors(rank).iter().map(Value::to_string).collect();
        folder.write("lines", lines.join("\n"));
        folder.exits(0, &format!("tensor-cat convert lines part.{rank}.npz"));
    }
    folder
}

#[test]
fn each_operation_is_right_for_each_kind_of_type() {
    const BIG: i64 = (1 << 61) + 1;
    let folder = with_parts(|rank| {
        let own = |by_rank: Value| by_rank[rank].clone();
        let mut tensors = vec![
            tensor("i", "I64", &[2], own(json!([[BIG, -9], [BIG + 3, 0], [BIG + 6, 3]]))),
            tensor("u", "U64", &[1], own(json!([[u64::MAX - 3], [3], [0]]))),
            tensor("f", "F32", &[2], own(json!([[-1.5, 1], [-3, "NaN"], [0, 2]]))),
            tensor("h", "F16", &[], own(json!([[0.5], [1], [3]]))),
        ];
        tensors.rotate_left(rank);
        tensors
    });
    for (op, expected) in [
        ("sum", json!([[3 * BIG + 9, -6], [u64::MAX], [-4.5, "NaN"], [4.5]])),
        ("mean", json!([[BIG + 3, -2], [u64::MAX / 3], [-1.5, "NaN"], [1.5]])),
        ("min", json!([[BIG, -9], [0], [-3.0, "NaN"], [0.5]])),
        ("max", json!([[BIG + 6, 3], [u64::MAX - 3], [0.0, "NaN"], [3.0]])),
    ] {
        let reduced = folder.json(&format!("{REDUCE} {op} && tensor-cat convert out.safetensors"));
        assert_eq!(Value::from_iter(reduced.iter().map(|line| line["data"].clone())), expected, "{op}");
    }
}

#[test]
fn long_tensors_are_reduced_in_pieces_and_every_rank_may_write() {
    let ramp = |factor: usize| {
        vec![tensor("w", "F32", &[150_000], (0..150_000).map(|index| (index * factor) as f64).collect())]
    };
    let folder = with_parts(|rank| ramp(rank + 1));
    let line = "mpirun -n 3 allreduce --input 'part.{rank}.npz' --output 'sum.{rank}.npz' && cmp sum.0.npz sum.2.npz && tensor-cat convert sum.1.npz";
    assert!(folder.json(line) == ramp(6));
}

#[test]
fn tensors_that_cannot_be_reduced_end_all_ranks_with_one_message() {
    let sum = format!("{REDUCE} sum");
    with_parts(|rank| vec![tensor("w", "F32", &[[1, 2], [2, 1]][rank / 2], json!([1, 2]))]).refuses_whole(
        &sum,
        "\"w\" is F32 [1, 2] in rank 0's part.0.npz, but F32 [2, 1] in rank 2's part.2.npz",
    );
    with_parts(|rank| vec![tensor(["a", "b"][rank % 2], "I8", &[], json!([1]))])
        .refuses_whole(&sum, "but absent in rank 1's");
    let bytes = with_parts(|rank| vec![tensor("n", "I8", &[], json!([100 + rank / 2]))]);
    bytes.refuses_whole(&sum, "sums to 301, which is no I8");
    bytes.refuses_whole(&format!("{REDUCE} mean"), "the mean 301/3");
    bytes.refuses_whole(&sum.replace("-n 3", "-n 2"), "part.2.npz would be left over");
    bytes.refuses_whole(&sum.replace("-n 3", "-n 4"), "rank 3's input is missing");
}

#[test]
fn json_lines_are_reduced_by_field() {
    let folder = Scratch::new();
    let ranks = |lines: &str, op: &str| {
        folder.write("lines", lines);
        format!(
            "mpirun -n 2 sh -c 'sed s/R/${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}/g lines | allreduce --op {op}'"
        )
    };
    let lines = "{\"event\":\"count\",\"n\":900719925474099R,\"in\":{\"x\":[R.5,2]}}\n{\"n\":R}\n";
    let first = |n: Value, x: Value| json!({"event": "count", "n": n, "in": {"x": x}});
    assert_eq!(
        folder.json(&ranks(lines, "sum")),
        [first(json!(18_014_398_509_481_981_u64), json!([2.0, 4])), json!({"n": 1})]
    );
    assert_eq!(
        folder.json(&ranks(lines, "max")),
        [first(json!(9_007_199_254_740_991_u64), json!([1.5, 2])), json!({"n": 1})]
    );
    assert_eq!(folder.json(&ranks("{\"n\":R,\"m\":4}", "mean")), [json!({"n": 0.5, "m": 4})]);
    folder.refuses_whole(
        &ranks("{\"host\":\"nodeR\"}", "sum"),
        ".host is \"node0\" on rank 0, but \"node1\" on rank 1",
    );
    folder.refuses_whole(&ranks("{\"x\":1e308}", "sum"), "too large");
    folder.refuses_whole(&ranks("{\"x\":}", "sum"), "standard input, line 1, column 6");
    folder.refuses_whole(
        "echo '{}' > l0; : > l1; mpirun -n 2 allreduce --input 'l{rank}'",
        "rank 0 has a line 1, but rank 1 has none",
    );
}

#[test]
fn lines_may_name_tensor_files() {
    let folder = with_parts(|rank| vec![tensor("w", "F32", &[2], json!([rank, 1]))]);
    let reduce =
        "mpirun -n 3 allreduce --input 'l{rank}' --tensor-field file --tensor-output 'sum{line}.npz'";
    folder.exits(0, r#"for r in 0 1 2; do printf '{"n":1}\n{"file":"part.%s.npz","n":2}\n' $r > l$r; done"#);
    assert_eq!(folder.json(reduce), [json!({"n": 3}), json!({"file": "sum2.npz", "n": 6})]);
    assert_eq!(folder.json("tensor-cat convert sum2.npz"), [tensor("w", "F32", &[2], json!([3.0, 3.0]))]);
    folder.refuses_whole(
        &format!("sed -i 1d l?; echo '{{}}' > l1; {reduce}"),
        "\"file\" names no file on rank 1",
    );
}

#[test]
fn no_output_replaces_any_ranks_input() {
    let folder = with_parts(|rank| vec![tensor("w", "F32", &[1], json!([rank + 1]))]);
    folder.exits(0, r#"for r in 0 1 2; do printf '{"file":"part.%s.npz"}\n' $r > l$r; done"#);
    let contents = || folder.exits(0, "cksum part.* l?").0;
    let before = contents();
    for line in [
        "mpirun -n 3 allreduce --input 'part.{rank}.npz' --output part.2.npz",
        "mpirun -n 3 allreduce --input 'l{rank}' --tensor-field file --tensor-output part.1.npz",
        "allreduce --input 'l0' --tensor-field file --tensor-output sum.npz --output part.0.npz",
        "allreduce --output l0 < l0",
    ] {
        folder.refuses(line, "would replace the input");
    }
    assert_eq!(contents(), before);
}
