//! `nmt-vocab` as users run it.

use serde_json::Value;

use muster_testing::shell;

muster_testing::own_scratch!();

impl Scratch {
    /// A folder that holds `train.txt`.
    fn new() -> Self {
        let folder = Self::empty();
        folder.exits(0, "cp \"$TESTDATA/vocabulary/train.txt\" .");
        folder
    }

    #[track_caller]
    fn prints(&self, line: &str) -> String {
        self.exits(0, line).0
    }

    /// The `done` line and the notes of a training.
    #[track_caller]
    fn trains(&self, line: &str) -> (Value, String) {
        let (stdout, stderr) = self.exits(0, line);
        let done = shell::json_lines(&stdout).pop().unwrap();
        assert_eq!(done["event"], "done");
        (done, stderr)
    }
}

#[test]
fn text_comes_back_from_its_pieces_and_ids() {
    let folder = Scratch::new();
    let (done, notes) = folder.trains("nmt-vocab --size 200 --out a.spm train.txt");
    assert_eq!((&done["size"], &done["lines"], notes.as_str()), (&200.into(), &600.into(), ""));
    for form in ["", "--ids"] {
        let tool = format!("nmt-vocab --vocab a.spm {form}");
        folder.prints(&format!("{tool} --encode train.txt | {tool} --decode | cmp - train.txt"));
    }
    let encode = r"printf 'жж\n\n' | nmt-vocab --vocab a.spm --encode";
    assert_eq!(folder.prints(encode), "▁ жж\n\n");
    assert_eq!(folder.prints(&format!("{encode} | nmt-vocab --vocab a.spm --decode")), "жж\n\n");
}

#[test]
fn the_form_of_the_text_changes_no_byte() {
    let folder = Scratch::new();
    folder.trains("nmt-vocab --size 200 --out a.spm train.txt");
    for line in [
        "gzip <train.txt | $TRAIN -",
        "head -n 9 train.txt >one && tail -n +10 train.txt | gzip >two.gz && $TRAIN two.gz one",
        r"sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' train.txt | $TRAIN -",
        "paste - - <train.txt | $TRAIN -",
        r"sed 's/^/other\t/' train.txt | $TRAIN --tsv-field 2 -",
    ] {
        folder.prints(&format!(
            "TRAIN='nmt-vocab --size 200 --out b.spm'; {line} && cmp a.spm b.spm && rm b.spm"
        ));
    }
}

#[test]
fn threads_change_no_byte_even_of_a_sample() {
    let folder = Scratch::new();
    folder.prints("{ seq 400000 | tr 0-9 a-j; echo ж; } >large.txt");
    for threads in [1, 3] {
        let flags = format!("--size 500 --sample-characters 100000 --threads {threads} --out {threads}.spm");
        assert!(folder.trains(&format!("nmt-vocab {flags} large.txt train.txt")).1.contains("sampled"));
    }
    assert_eq!(folder.prints("cmp 1.spm 3.spm && echo ж | nmt-vocab --vocab 1.spm --encode"), "▁ ж\n");
}

#[test]
fn words_are_numbered_by_frequency() {
    let folder = Scratch::new();
    folder.trains(r"printf 'no b\tc <unk>\nc no a no\n' | nmt-vocab --size 5 --out a.yml -");
    assert_eq!(folder.prints("cat a.yml"), "\"</s>\": 0\n\"<unk>\": 1\n\"no\": 2\n\"c\": 3\n\"a\": 4\n");
    assert_eq!(folder.prints("echo 'a b no' | nmt-vocab --vocab a.yml --encode --ids"), "4 1 2\n");
    let segmented =
        "echo a | nmt-vocab --vocab a.yml --segmenter \"$TESTDATA/vocabulary/char.spm\" --encode --ids";
    assert_eq!(folder.prints(segmented), "4\n");
}

#[test]
fn what_was_left_out_is_reported() {
    let folder = Scratch::new();
    let (done, notes) = folder
        .trains(r"printf 'a dog\n%1048577s\n' a | cat - train.txt >bad.txt && nmt-vocab --out a.spm bad.txt");
    assert_eq!((&done["lines"], &done["skipped"]), (&602.into(), &1.into()));
    assert!(
        notes.contains("bad.txt, line 2, which is longer than 1 MiB")
            && notes.contains("too small for 32000")
    );
    folder.write("wide.txt", String::from_iter('\u{4e00}'..'\u{5000}'));
    let (done, notes) = folder.trains("nmt-vocab --size 278 --out a.spm train.txt wide.txt");
    assert!(done["size"] == 278 && done["characters"] == 20 && notes.contains("spelt in bytes"), "{notes}");
    let (done, notes) = folder.trains("nmt-vocab --size 200 --character-coverage 0.9 --out a.spm train.txt");
    assert!(done["dropped_characters"] != 0 && notes.is_empty(), "{notes}");
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let folder = Scratch::new();
    let snapshot = "ls -A && cksum *";
    folder
        .prints("cp \"$TESTDATA/vocabulary/char.spm\" a.spm && cp train.txt text.yml && ln -s text.yml link");
    let before = folder.prints(snapshot);
    for (line, words) in [
        ("nmt-vocab --out a.spm train.txt gone.txt", "gone.txt: cannot read it"),
        ("nmt-vocab --out a.spm .", ".: cannot read it"),
        ("nmt-vocab --out gone/a.spm train.txt", "gone/a.spm: cannot write it"),
        ("nmt-vocab --out text.yml link", "would replace the input link"),
        ("nmt-vocab --out text.yml - <link", "would replace the input on standard input"),
        ("nmt-vocab --out a.spm --size 20 train.txt", "raise the size"),
        ("nmt-vocab --out a.spm --size 16777217 train.txt", "limit of a vocabulary"),
        (r"printf 'a\n\1\2\xfc\n' | nmt-vocab --out a.spm -", "binary data"),
        (r"printf '\1\2\xfc\n' | nmt-vocab --vocab a.spm --encode", "binary data"),
        (r"printf 'a\nb\rc\r' | nmt-vocab --out a.spm -", "CR alone"),
        ("nmt-vocab --out a.vocab train.txt", "in .spm for pieces"),
        ("nmt-vocab --out a.spm --size 2 train.txt", "a size of 2"),
        ("nmt-vocab --out a.spm --character-coverage 99 train.txt", "coverage is 99"),
        ("nmt-vocab --out a.spm --size 20 --character-coverage 1 train.txt", "raise the size"),
        ("nmt-vocab --out a.spm --tsv-field 2 train.txt", "line 1, which has too few fields"),
        ("echo ' ' | nmt-vocab --out a.spm -", "no text"),
        ("gzip <train.txt | head -c 999 | nmt-vocab --out a.spm -", "cannot read it"),
        ("nmt-vocab --out a.spm --sise 9 train.txt", "'--size'"),
        ("nmt-vocab --out a.spm --encode train.txt", "cannot be used with"),
        ("nmt-vocab --vocab a.spm train.txt", "--encode"),
        ("nmt-vocab --vocab text.yml --encode train.txt", "text.yml, line"),
        ("nmt-vocab --vocab a.spm --segmenter a.spm --encode train.txt", "cuts text by itself"),
        (
            r"printf '3\n40\n' | nmt-vocab --vocab a.spm --decode --ids",
            "line 2: \"40\" is not an id below 40",
        ),
        ("echo dog | nmt-vocab --vocab a.spm --decode", "\"dog\" is not in the vocabulary"),
    ] {
        let (_, stderr) = folder.exits(2, line);
        assert!(stderr.contains(words), "{line}\n{stderr}");
    }
    assert_eq!(folder.prints(snapshot), before);
}

#[test]
fn it_answers_each_line_at_once_and_ends_quietly_on_a_closed_pipe() {
    let folder = Scratch::new();
    let encode = "nmt-vocab --vocab \"$TESTDATA/vocabulary/char.spm\" --encode";
    let dialogue =
        format!("coproc {encode}; echo ab >&${{COPROC[1]}}; read -r -u ${{COPROC[0]}} && echo $REPLY");
    assert_eq!(folder.prints(&dialogue), "a b\n");
    assert_eq!(folder.exits(0, &format!("{encode} <(yes ab) | head -n 1")).1, "");
}

#[test]
fn a_closed_pipe_does_not_cost_the_vocabulary() {
    let folder = Scratch::new();
    // The trainer starts once the reader has closed its end.
    folder.prints(
        "mkfifo closed && { read -r <closed && nmt-vocab --out a.spm train.txt 2>&1; } | { exec <&- && echo >closed; } &&
         nmt-vocab --out b.spm train.txt && cmp a.spm b.spm",
    );
}

#[test]
fn help_ends_with_an_example_and_mpi_is_not_loaded() {
    let folder = Scratch::new();
    assert!(folder.prints("nmt-vocab --help").rsplit_once("Example:\n").unwrap().1.contains("nmt-vocab"));
    assert!(!folder.prints("ldd \"$(command -v nmt-vocab)\"").contains("libmpi"));
}
