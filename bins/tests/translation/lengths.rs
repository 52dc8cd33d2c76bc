//! Nothing is cut or left out for its length, unless the user has set a limit.

use crate::toy::{STEP, Scratch, TRANSLATE, number};

#[test]
fn a_translation_goes_on_until_the_model_ends_it() {
    let scratch = Scratch::empty();
    let target = Vec::from_iter((0..70).map(|word| format!("w{word}"))).join(" ") + "\n";
    scratch.write("source", "a\nb\n");
    scratch.write("target", format!("{target}x y\n"));
    let done = &scratch.events(
        "done",
        "nmt-step --threads 1 --seed 1 -t source target --valid-sets source target --valid-metrics chrf --dim-emb 32 \
         --transformer-heads 2 --transformer-dim-ffn 32 -l 0.01 -a 150u -b 2",
    )[0];
    assert_eq!(done["chrf"], 100.0);
    let translate = "nmt-translate -c model.npz.decoder.yml < source";
    assert_eq!(scratch.exits(0, translate), (format!("{target}x y\n"), String::new()));
    let listed = scratch.exits(0, &format!("{translate} --n-best --normalize")).0;
    assert_eq!(listed.split(" ||| ").nth(1), Some(target.trim_end()));
    let (cut, note) = scratch.exits(0, &format!("{translate} --max-length-factor 2"));
    assert_eq!(cut, "w0 w1 w2 w3\nx y\n");
    assert!(note.contains("1 translation(s) are cut at --max-length-factor"), "{note}");
}

#[test]
fn a_long_line_is_scored_whole_and_is_cut_only_on_request() {
    let scratch = Scratch::new();
    scratch.exits(0, &format!("{STEP} --after 1u"));
    scratch.write("long", format!("A dog.\n{}\n", "dog ".repeat(1100)));
    scratch.write("endless", format!("A dog.\nA{}dog.\n", " ".repeat(1 << 20)));
    let tokens = scratch.exits(0, "tail -1 long | nmt-vocab --vocab joint.spm --encode").0.split(' ').count();
    let score = format!("{TRANSLATE} --score long long");
    assert_eq!(scratch.json(&score)[1]["labels"], tokens + 1);
    let cut = &scratch.json(&format!("{score} --max-length 20"))[1];
    assert_eq!((&cut["labels"], &cut["cut"]), (&20.into(), &true.into()));
    for flags in
        ["< long", "< endless", "--score endless long", "--max-length 20 --max-length-crop false < long"]
    {
        scratch.refuses(&format!("{TRANSLATE} {flags}"), "line 2 is longer than");
    }
    for input in ["< <(cat long long)", "< twice"] {
        let line = format!("cat long long > twice && {TRANSLATE} -b 1 --max-length 20 {input}");
        let (stdout, stderr) = scratch.exits(0, &line);
        assert!(stdout.lines().count() == 4 && stderr.contains("line 2 and 1 more are cut"), "{stderr}");
    }
    let validate =
        format!("{STEP} --after 1u --restart --valid-sets long long --valid-metrics ce-sum ce-mean-words");
    let done = &scratch.events("done", &validate)[0];
    assert!(number(done, "ce-sum") / number(done, "ce-mean-words") > tokens as f64);
}

#[test]
fn long_pairs_are_trained_on_and_a_corpus_of_paragraphs_is_refused() {
    let scratch = Scratch::new();
    scratch.write("mixed", format!("A dog.\n{}\n", "dog ".repeat(200)));
    scratch.write("paragraphs", format!("A dog.\n{}\n", "dog ".repeat(1000)));
    let step = format!("{STEP} --after 1u --restart --train-sets");
    assert_eq!(scratch.json(&format!("{step} mixed mixed"))[0]["pairs"], 2);
    scratch.refuses(&format!("{step} mixed paragraphs"), "1 of 2 pairs have more than 1000 tokens");
    assert_eq!(scratch.json(&format!("{step} mixed paragraphs --max-length 50"))[0]["pairs"], 1);
    let resumed = scratch.json(&format!("{STEP} --after 2u --train-sets mixed paragraphs"));
    assert_eq!((&resumed[0]["pairs"], &resumed[1]["event"]), (&1.into(), &"resumed".into()));
}
