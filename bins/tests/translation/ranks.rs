//! Training under a real `mpirun`.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::toy::{STEP, Scratch, assert_close, number};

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
