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
    let long = "dog ".repeat(3000);
    scratch.write(
        "odd",
        [&b"\xef\xbb\xbfA dog.\r\n\n \t\na\0b\rc\xe2\x80\xa8d\n\xff\n"[..], long.as_bytes(), b"\nA dog."]
            .concat(),
    );
    let (stdout, stderr) = scratch.exits(0, &format!("{TRANSLATE} -b 2 --max-length 80 < odd"));
    let lines = Vec::from_iter(stdout.lines());
    assert_eq!((lines.len(), lines[1], lines[2], lines[0]), (7, "", "", lines[6]));
    assert!(
        !lines[0].is_empty()
            && stderr.contains("line 5 has invalid UTF-8")
            && stderr.contains("line 6 is cut"),
        "{stderr}"
    );
    assert_eq!(scratch.exits(0, &format!("{TRANSLATE} < /dev/null")).0, "");
    let together =
        scratch.exits(0, &format!("{TRANSLATE} --n-best --threads 3 < valid.en | cut -d'|' -f2-")).0;
    let singly = format!(
        "while read -r line; do echo \"$line\" | {TRANSLATE} --n-best; done < valid.en | cut -d'|' -f2-"
    );
    assert_eq!(scratch.exits(0, &singly).0, together);
}

#[test]
fn it_answers_a_pipe_line_by_line_and_ends_quietly_when_its_reader_does() {
    let scratch = trained();
    let talk = r#"for line in 'A dog.' '' 'The cat.'; do echo "$line" >&"${COPROC[1]}"; read -r answer <&"${COPROC[0]}"; echo "$answer"; done"#;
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
        scratch.exits(0, &format!("head -1 valid.en > source; {TRANSLATE} -b 1 --n-best < source")).0;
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
            crate::shell::command(&scratch.path(""), &format!("exec {translate}")).spawn().unwrap();
        let started = Instant::now();
        while !scratch.path("output.progress").exists() && started.elapsed() < crate::shell::DEADLINE {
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
        scratch.exits(0, &format!("sed -i '1d; 200,$d' input; {translate}")).1.contains("starting afresh")
    );
    scratch.exits(0, &compare);
}

#[test]
fn an_opus_folder_cuts_with_its_spm_files_and_takes_ids_from_its_yml() {
    let scratch = Scratch::new();
    scratch.exits(
        0,
        "mkdir opus && nmt-vocab --size 80 --out opus/source.spm train.en && nmt-vocab --size 90 --out opus/target.spm train.de &&
         nmt-vocab --vocab opus/source.spm --encode train.en > cut.en && nmt-vocab --vocab opus/target.spm --encode train.de > cut.de &&
         nmt-vocab --out opus/opus.vocab.yml cut.en cut.de",
    );
    let vocabs = "--vocabs opus/opus.vocab.yml opus/opus.vocab.yml";
    scratch.exits(0, &format!("{STEP} --after 40u {vocabs} --segmenters none --train-sets cut.en cut.de && mv model.safetensors cut.safetensors"));
    scratch.exits(0, &format!("{STEP} --after 40u {vocabs} --model opus/opus.npz && tensor-cat compare opus/opus.npz cut.safetensors --tensor Wemb"));
    let by_hand = format!(
        "head -9 cut.en | nmt-translate -m opus/opus.npz {vocabs} --segmenters none | nmt-vocab --vocab opus/target.spm --decode"
    );
    let translated = scratch.exits(0, "head -9 train.en | nmt-translate --model opus").0;
    assert_eq!(translated, scratch.exits(0, &by_hand).0);
    assert!(translated.contains(' ') && !translated.contains('▁'));
    scratch.exits(0, "nmt-step --pretrained-model opus --train-sets valid.tsv --model tuned.npz --after 1u");
    scratch.refuses(
        "nmt-translate --model opus --vocabs opus/source.spm opus/target.spm",
        "takes its ids from the .yml",
    );
    scratch.refuses(
        &format!("{STEP} --pretrained-model opus --model other.npz"),
        "joint.spm: this vocabulary has 120 words",
    );
}
