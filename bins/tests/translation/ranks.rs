//! Training under a real `mpirun`.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::toy::{STEP, Scratch, TRANSLATE, assert_close, number};

#[track_caller]
fn assert_alike(found: &[Value], expected: &[Value]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found["labels"], expected["labels"]);
        assert_close(number(found, "loss"), number(expected, "loss"), 1e-5);
    }
}

#[test]
fn any_ranks_and_threads_learn_alike_and_resume_each_other() {
    let scratch = Scratch::new();
    // Wide enough for several buckets.
    let step =
        format!("{STEP} --dim-emb 64 --transformer-dim-ffn 9000 --global-batch-words 100 --learn-rate 0.001");
    let alone = scratch.events("update", &format!("{step} --after 6u --model alone.safetensors"));
    let mut shared = scratch.events("update", &format!("mpirun -n 3 {step} --after 3u"));
    shared.extend(scratch.events("update", &format!("mpirun -n 2 {step} --after 6u --threads 3")));
    assert_alike(&shared, &alone);
    assert!(shared.iter().all(|line| (0.0..1.0).contains(&number(line, "communication_share"))));
    scratch.exits(0, "tensor-cat compare model.safetensors alone.safetensors --atol 1e-4");
}

#[test]
fn ranks_without_a_pair_take_part_and_mini_batches_are_per_rank() {
    let scratch = Scratch::new();
    let step = format!("{STEP} --after 4u --restart --global-batch-words");
    assert_alike(
        &scratch.events("update", &format!("mpirun -n 3 {step} 1")),
        &scratch.events("update", &format!("{step} 1")),
    );
    let shared = scratch.events("update", &format!("mpirun -n 2 {step} 0 --mini-batch 4"));
    assert_alike(&shared, &scratch.events("update", &format!("{step} 0 --mini-batch 8")));
}

#[test]
fn validation_is_the_same_at_any_rank_count_and_all_stop_together() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 60u --model start.npz"));
    let step = format!(
        "{STEP} --pretrained-model start.npz --restart --learn-rate 0 --valid-sets valid.tsv --valid-freq 1u \
         --early-stopping 2 --valid-metrics perplexity bleu chrf --valid-translation-output"
    );
    let [alone, shared] = [format!("{step} alone"), format!("mpirun -n 3 {step} shared")]
        .map(|line| scratch.events("done", &line).remove(0));
    for field in ["update", "perplexity", "bleu", "chrf"] {
        assert_eq!(alone[field], shared[field]);
    }
    assert_eq!(shared["update"], 2);
    scratch.exits(0, "cmp alone shared");
}

#[test]
fn a_signal_stops_all_ranks() {
    crate::resuming::resumes_exactly("mpirun -n 2", Signal::SIGUSR1);
}

#[test]
fn ranks_need_share_no_folder_but_must_have_the_same_corpus() {
    let scratch = Scratch::new();
    scratch.exits(0, "for rank in 0 1; do mkdir $rank && cp toy.yml joint.spm train.* $rank || exit; done");
    let step =
        |flags| format!("mpirun -n 2 sh -c 'cd ${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}} && exec {STEP} {flags}'");
    let updates = ["--after 2u", "--after 4u"].map(|flags| scratch.events("update", &step(flags))).concat();
    assert_alike(&updates, &scratch.events("update", &format!("{STEP} --after 4u")));
    scratch.refuses(
        &format!("rm 1/*.corpus && sed -i 1s/e/a/ 1/train.en && {}", step("--after 5u")),
        "the corpus train.en is not the same on ranks 0 and 1",
    );
}

#[test]
fn a_fault_ends_all_ranks_with_one_message() {
    let scratch = Scratch::new();
    scratch.refuses(&format!("mpirun -n 3 {STEP} --train-sets train.en valid.de"), "it has 300 lines");
    let (_, stderr) =
        scratch.exits(1, &format!("mpirun -n 2 {STEP} --optimizer sgd --clip-norm 0 --learn-rate 1e30"));
    assert_eq!(stderr.matches("not finite").count(), 1, "{stderr}");
    let (_, stderr) = scratch.exits(1, &format!("MUSTER_START_TIMEOUT=1 mpirun -n 1 {STEP} : -n 1 sleep 60"));
    assert!(stderr.contains("MPI has not connected rank 0 with all 2 ranks"), "{stderr}");
}

#[test]
fn the_pipe_gives_the_model_of_the_step_in_one_process() {
    let scratch = Scratch::new();
    let flags = "--config toy.yml --after 3u --valid-sets valid.tsv";
    let piped = scratch.json(&format!("nmt-pipe 2 gradients {flags} --restart"));
    let direct = scratch.json(&format!("mpirun -n 2 nmt-step {flags} --model direct.safetensors"));
    let updates =
        |lines: &[Value]| Vec::from_iter(lines.iter().filter(|line| line["event"] == "update").cloned());
    assert_alike(&updates(&piped), &updates(&direct));
    assert_eq!(piped.last().unwrap()["cross-entropy"], direct.last().unwrap()["cross-entropy"]);
    scratch.exits(0, "cmp model.safetensors direct.safetensors");
    assert!(scratch.json(&format!("nmt-pipe 2 gradients {flags}")).is_empty());
}

#[test]
fn muon_learns_alike_at_any_rank_count_and_resumes_at_another() {
    let scratch = Scratch::new();
    // Some matrices lie across two buckets.
    let step =
        format!("{STEP} -o muon --dim-emb 64 --transformer-dim-ffn 9000 --global-batch-words 100 -l 0.001");
    let alone = scratch.events("update", &format!("{step} --after 6u --model alone.safetensors"));
    let mut shared = scratch.events("update", &format!("mpirun -n 3 {step} --after 3u"));
    shared.extend(scratch.events("update", &format!("mpirun -n 2 {step} --after 6u --threads 3")));
    assert_alike(&shared, &alone);
    scratch.exits(0, "tensor-cat compare model.safetensors alone.safetensors --atol 1e-4");
}

#[test]
fn bfloat16_halves_the_traffic_keeps_exact_weights_and_resumes_bit_for_bit() {
    let scratch = Scratch::new();
    let step =
        format!("{STEP} --dim-emb 64 --transformer-dim-ffn 9000 --global-batch-words 100 -l 0.001 --restart");
    let run = |precision, updates| {
        let (lines, notes) = scratch.exits(
            0,
            &format!("MUSTER_TRAFFIC=1 mpirun -n 3 {step} --precision {precision} --after {updates}u"),
        );
        let [done, traffic] = [lines.lines().last(), notes.split("traffic ").nth(1)]
            .map(|line| serde_json::from_str::<Value>(line.unwrap()).unwrap());
        [number(&done, "loss"), number(&traffic, "bytes")]
    };
    let [wide, narrow] = ["float32", "bfloat16"].map(|precision| [run(precision, 1), run(precision, 5)]);
    assert_close(narrow[1][0], wide[1][0], 1e-3);
    assert_close((narrow[1][1] - narrow[0][1]) / (wide[1][1] - wide[0][1]), 0.5, 0.04);

    let unchanged = format!("{STEP} --restart --after 2u -l 0 --exponential-smoothing 0");
    assert!(
        scratch.trained(&format!("mpirun -n 2 {unchanged} --precision bfloat16"))
            == scratch.trained(&unchanged)
    );
    crate::learning::recipe_resumes_exactly(
        "mpirun -n 2",
        "--precision bfloat16 --valid-sets valid.tsv --valid-freq 150u",
    );
}

#[test]
fn ranks_share_a_file_and_write_what_one_would() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 60u && for _ in 1 2 3; do cat train.en; done > input"));
    // A beam this wide makes several stretches.
    for flags in
        ["-b 32 --input input", "-b 2 --n-best --precision int8 --input valid.en", "--score valid.tsv"]
    {
        let translate = format!("{TRANSLATE} --threads 1 {flags}");
        scratch.exits(0, &format!("{translate} > alone && mpirun -n 3 {translate} | cmp - alone"));
    }
    scratch
        .exits(0, &format!("mpirun -n 2 {TRANSLATE} --score valid.tsv --output shared && cmp alone shared"));
    scratch.refuses(
        &format!("mpirun -n 1 {TRANSLATE} -i input : -n 1 {TRANSLATE} -i input -b 2"),
        "not the same on ranks 0 and 1",
    );
    scratch.refuses(
        &format!("mpirun -n 2 {TRANSLATE} -i input --max-length 3 --max-length-crop false"),
        "longer than 3 tokens",
    );
}

#[test]
fn ranks_with_files_of_their_own_work_alone_and_so_does_a_validation_script() {
    let scratch = Scratch::new();
    scratch.write("score.sh", "nmt-translate -c \"$1.decoder.yml\" -i valid.en | wc -l");
    let step = format!(
        "mpirun -n 2 {STEP} --after 2u --valid-sets valid.tsv --valid-metrics valid-script --valid-script-path 'sh score.sh'"
    );
    assert_eq!(scratch.events("done", &step)[0]["valid-script"], 20.0);
    scratch.exits(0, "mkdir 0 1 && head -3 valid.en > 0/in && tail -5 valid.en > 1/in");
    let own = "cd ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} && exec nmt-translate -c ../model.safetensors.decoder.yml -i in -o out";
    assert_eq!(
        scratch.exits(0, &format!("mpirun -n 2 sh -c '{own}' && wc -l < 0/out && wc -l < 1/out")).0,
        "3\n5\n"
    );
}
