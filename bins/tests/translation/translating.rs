//! `nmt-translate`.

use std::time::{Duration, Instant};

use crate::toy::{STEP, Scratch, TRANSLATE, assert_close, number};

fn trained() -> Scratch {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 60u"));
    scratch
}

#[test]
fn each_line_gets_one_line_whatever_it_holds_and_whatever_its_batch() {
    let scratch = trained();
    scratch.write("odd", "\u{feff}A dog.\r\n\n \t\na\0b\rc\u{2028}d\nжж\nA dog.");
    let (stdout, stderr) = scratch.exits(0, &format!("{TRANSLATE} -b 2 < odd"));
    let lines = Vec::from_iter(stdout.lines());
    assert_eq!((lines.len(), lines[1], lines[2], lines[0]), (6, "", "", lines[5]));
    assert!(!lines[0].is_empty() && stderr.contains("line 5 is mostly <unk>"), "{stderr}");
    let rest = scratch.exits(0, &format!("{{ read -r _ && {TRANSLATE} -b 2; }} < odd")).0;
    assert!(rest.lines().eq(lines[1..].iter().copied()));
    assert_eq!(scratch.exits(0, &format!("{TRANSLATE} < /dev/null")).0, "");
    let together =
        scratch.exits(0, &format!("{TRANSLATE} --n-best --threads 3 < valid.en | cut -d'|' -f2-")).0;
    let singly = format!(
        "while read -r line; do echo \"$line\" | {TRANSLATE} --n-best || exit; done < valid.en | cut -d'|' -f2-"
    );
    assert_eq!(scratch.exits(0, &singly).0, together);
}

#[test]
fn it_answers_a_pipe_line_by_line_and_ends_quietly_when_its_reader_does() {
    let scratch = trained();
    let talk = r#"for line in 'A dog.' '' 'The cat.'; do echo "$line" >&"${COPROC[1]}"; read -r answer <&"${COPROC[0]}" || exit; echo "$answer"; done"#;
    let answers = scratch.exits(0, &format!("coproc {{ {TRANSLATE}; }}; {talk}")).0;
    assert_eq!(answers, scratch.exits(0, &format!(r"printf 'A dog.\n\nThe cat.\n' | {TRANSLATE}")).0);
    assert_eq!(scratch.exits(0, &format!("{TRANSLATE} -b 1 < <(yes 'A dog.') | head -1")).1, "");
}

#[test]
fn a_beam_is_sorted_its_scores_are_the_scorers_and_its_best_is_the_translation() {
    let scratch = trained();
    for search in ["-b 3", "-b 5 -n", "-b 4 -n 0.5 --word-penalty -0.5", "-b 4 -n 1 --word-penalty 0.7"] {
        let listed = scratch.exits(0, &format!("{TRANSLATE} {search} --n-best < valid.en")).0;
        let rows = Vec::from_iter(listed.lines().map(|line| Vec::from_iter(line.split(" ||| "))));
        let beams = Vec::from_iter(rows.chunk_by(|one, other| one[0] == other[0]));
        assert!(beams.iter().all(|beam| beam.is_sorted_by_key(|row| -row[3].parse::<f64>().unwrap())));
        assert!(
            scratch
                .exits(0, &format!("{TRANSLATE} {search} < valid.en"))
                .0
                .lines()
                .eq(beams.iter().map(|beam| beam[0][1]))
        );
    }
    let listed =
        scratch.exits(0, &format!("head -1 valid.en > source && {TRANSLATE} -b 1 --n-best < source")).0;
    let fields = Vec::from_iter(listed.split(" ||| "));
    scratch.write("target", fields[1]);
    let scored = &scratch.json(&format!("{TRANSLATE} --score source target"))[0];
    assert_close(number(scored, "logprob"), fields[2][4..].parse().unwrap(), 1e-5);
}

#[test]
fn a_killed_translation_resumes_and_its_file_appears_only_when_whole() {
    let scratch = trained();
    scratch.exits(0, "for _ in $(seq 8); do cat train.en; done > input");
    let translate = format!("{TRANSLATE} --threads 1 -b 32 --input input --output output");
    let kill_midway = || {
        let mut child =
            muster_testing::shell::command(&scratch.path(""), &format!("exec {translate}")).spawn().unwrap();
        let started = Instant::now();
        while !scratch.path("output.progress").exists() && started.elapsed() < muster_testing::shell::DEADLINE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill().unwrap();
        child.wait().unwrap();
        scratch.exits(0, "test ! -e output && printf 'half a li' >> output.partial");
    };
    let compare = format!("{TRANSLATE} -b 32 < input | cmp - output && rm output && ! ls output*");
    kill_midway();
    assert!(scratch.exits(0, &translate).1.contains("resuming after line"));
    scratch.exits(0, &compare);
    kill_midway();
    assert!(
        scratch.exits(0, &format!("sed -i '1d; 200,$d' input && {translate}")).1.contains("starting afresh")
    );
    scratch.exits(0, &compare);
}

#[test]
fn padding_changes_no_translation_though_the_vocabulary_keeps_extra_spaces() {
    let scratch = Scratch::new();
    scratch.exits(
        0,
        &format!("echo 'A  dog.' | nmt-vocab --size 120 --out joint.spm train.tsv - && {STEP} --after 1u"),
    );
    let [plain, padded] = ["A dog.", "  A \t dog. "].map(|text| {
        ["nmt-vocab --vocab joint.spm --encode", &format!("{TRANSLATE} -b 1 --n-best")]
            .map(|tool| scratch.exits(0, &format!("echo '{text}' | {tool}")).0)
    });
    assert!(plain[0] != padded[0] && plain[1] == padded[1]);
}

#[test]
fn int8_gives_the_same_bits_on_every_instruction_set_and_nearly_the_scores_of_floats() {
    let scratch = Scratch::new();
    // Widths that fill no vector.
    scratch.exits(0, &format!("{STEP} --after 60u --dim-emb 38 --transformer-dim-ffn 75"));
    let answers = |flags: &str| {
        let int8 = format!("{TRANSLATE} --precision int8 {flags}");
        scratch.exits(0, &format!("{int8} -b 3 --n-best < valid.en && {int8} --score valid.tsv")).0
    };
    let expected = answers("--threads 3");
    for simd in muster_cpu::Simd::available() {
        assert_eq!(answers(&format!("--threads 1 --simd {}", simd.name())), expected, "{simd:?}");
    }
    let [exact, rounded] = ["f32", "int8"]
        .map(|name| scratch.json(&format!("{TRANSLATE} --precision {name} --score valid.tsv")));
    assert_ne!(exact, rounded);
    for (exact, rounded) in exact.iter().zip(&rounded) {
        assert_close(number(rounded, "logprob"), number(exact, "logprob"), 0.02);
    }
}

#[test]
fn an_ensemble_searches_by_the_weighted_sum_of_its_models() {
    let scratch = trained();
    scratch.exits(0, &format!("{STEP} --after 40u --dim-emb 16 --seed 4 --model other.npz"));
    let both = format!("{TRANSLATE} --models model.safetensors other.npz");
    let translations = |line: &str| scratch.exits(0, &format!("{line} -b 3 < valid.en")).0;
    assert_eq!(translations(&format!("{both} --weights 1 0")), translations(TRANSLATE));
    assert_ne!(translations(&both), translations(TRANSLATE));

    let weighed = format!("{both} --weights 0.7 0.4");
    for line in translations(&format!("{weighed} --n-best")).lines() {
        let numbers = line.split(' ').rev().filter_map(|field| field.parse::<f64>().ok());
        let [score, second, first] = Vec::from_iter(numbers.take(3))[..] else { panic!("{line}") };
        assert_close(score, 0.7 * first + 0.4 * second, 1e-4);
    }
    let [sum, first, second] = [&weighed, TRANSLATE, &format!("{TRANSLATE} -m other.npz")]
        .map(|line| number(&scratch.json(&format!("{line} --score valid.tsv"))[0], "logprob"));
    assert_close(sum, 0.7 * first + 0.4 * second, 1e-6);
    scratch.exits(
        0,
        &format!("nmt-vocab --size 120 --out b.spm all && {STEP} --after 1u -v b.spm --model b.npz"),
    );
    scratch.refuses(
        &format!("{TRANSLATE} --models model.safetensors b.npz < valid.en"),
        "b.npz: joint.spm is not the vocabulary",
    );
}
