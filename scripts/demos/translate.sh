# shellcheck shell=bash
# Trains a small Transformer on generated English and German, on two ranks, and translates sentences it has not seen.
# shellcheck disable=SC2154 # scripts/demo sets root and launcher.

awk -v pairs=30400 -f "$root/scripts/lib/toy-corpus.awk" |
  awk '{ print >(NR <= 30000 ? "train.tsv" : NR <= 30200 ? "valid.tsv" : "test.tsv") }'

cat >train.yml <<'YAML'
train-sets: [train.tsv]
valid-sets: [valid.tsv]
vocabs: [joint.spm, joint.spm]
dim-emb: 64
enc-depth: 2
dec-depth: 2
transformer-heads: 4
transformer-dim-ffn: 256
transformer-preprocess: n
transformer-postprocess: da
transformer-postprocess-top: n
tied-embeddings-all: true
global-batch-words: 800
optimizer-params: [0.9, 0.98, 1e-9]
learn-rate: 0.005
lr-warmup: 100
lr-decay-inv-sqrt: [200]
label-smoothing: 0.1
exponential-smoothing: 1e-4
valid-freq: 50u
valid-metrics: [bleu, perplexity]
beam-size: 4
seed: 1
YAML

SECONDS=0
nmt-vocab --size 200 --out joint.spm train.tsv >/dev/null
echo "Training with ${launcher[*]:+${launcher[*]} }nmt-step on 30,000 generated pairs"
"${launcher[@]}" nmt-step --config train.yml --model model.safetensors --after 400u | while read -r line; do
  [[ $(field event "$line") != valid ]] || LC_ALL=C printf 'update %4d  perplexity %5.2f  BLEU %5.1f\n' \
    "$(field update "$line")" "$(field perplexity "$line")" "$(field bleu "$line")"
done

cut -f 1 test.tsv | nmt-translate --model model.safetensors --vocabs joint.spm joint.spm --beam-size 4 | paste test.tsv - >results.tsv
echo
echo "After $SECONDS s, sentences that it has never seen:"
awk -F '\t' 'NR <= 4 { printf "  %s\n  %s%s\n\n", $1, $3, $3 == $2 ? "" : "  (wrong: " $2 ")" }
  { right += $3 == $2 }
  END { printf "%d of %d are exactly right\n", right, NR; exit right < 0.9 * NR }' results.tsv
