#!/usr/bin/env bash
# Compares the GPU's results with the CPU's, with the tools on the PATH. The arguments name cases; by default all run.
# The test suite runs them under the emulator, and `scripts/test gpu` on a real device. GPUS is how many there are.
set -Eeuo pipefail
trap 'echo "gpu-comparisons: line $LINENO has failed: $BASH_COMMAND" >&2; tail -n 5 notes >&2' ERR
scripts=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$scripts"/../testdata/{credit.csv,transformer/*} .
exec 3>notes

fit() { pgbm-fit --threads 1 "$@" >lines 2>&3; }

# same_model FLAGS... [-- FLAGS FOR THE GPU ALONE...]
same_model() {
  local flags=()
  while (($# > 0)) && [[ $1 != -- ]]; do flags+=("$1"); shift; done
  [[ ${flags[*]} == *--n-estimators* ]] || flags+=(--n-estimators 3)
  [[ ${flags[*]} == *--max-leaves* ]] || flags+=(--max-leaves 6)
  fit "${flags[@]}" --model cpu
  fit "${flags[@]}" "${@:2}" --model gpu -d gpu
  grep -q '"gpu":' lines
  cmp cpu gpu
}

credit=(--train credit.csv --target Price --variance leaves)

case_trees() {
  same_model --train credit.csv --valid credit.csv --target Price
  same_model "${credit[@]}" --n-estimators 20 --max-bin 16
  same_model "${credit[@]}" --max-leaves 60 --bagging-fraction 0.6 --feature-fraction 0.5 --monotone-constraints Amount=1
  cp cpu earlier
  same_model "${credit[@]}" --max-leaves 2 --init-model earlier
  # Two panels, codes of two bytes, a feature that no block holds whole, and weights that need three lanes.
  awk 'BEGIN { for (j = 0; j < 40; j++) printf "x%d,", j; print "w,y"
    for (i = 0; i < 5000; i++) { for (j = 0; j < 40; j++) printf "%d,", j == 35 ? i : (i * (j + 3)) % (7 + j)
      print (i ? 0.7 : 1e12) "," sin(i / 300) + i % 5 } }' >wide.csv
  same_model --train wide.csv --target y --variance leaves --max-bin 4096 --weight w --n-estimators 2
  head -n 4 credit.csv >three.csv
  same_model --train three.csv --target Price
  # A fit that chooses its trees, on so few rows that it soon stops.
  head -n 61 credit.csv >few.csv
  local constraint chosen=(--train few.csv --target Price --max-leaves 4 --max-bin 16 --learning-rate 0.5 --early-stopping-rounds 1)
  for constraint in '' '--monotone-constraints=Amount=1,Age=-1'; do
    fit "${chosen[@]}" ${constraint:+"$constraint"} --model cpu
    fit "${chosen[@]}" ${constraint:+"$constraint"} --model gpu -d gpu
    grep -q '"chosen"' lines
    cmp cpu gpu
  done
}

case_losses() {
  local loss
  for loss in absolute huber poisson gamma tweedie quantile '(pred - y)^2 * Age'; do same_model "${credit[@]}" --loss "$loss"; done
  same_model "${credit[@]}" --loss hierarchical --group Job,Home
  same_model "${credit[@]}" --loss poisson --weight Time
  sed 's/^good/1/; s/^bad/0/' credit.csv >binary.csv
  same_model --train binary.csv --target Status --loss logistic --learning-rate 1 --n-estimators 8
  same_model --train credit.csv --target Job --variance leaves --n-estimators 2
  # The GPU takes up a checkpoint of the CPU.
  fit "${credit[@]}" --max-leaves 4 --n-estimators 100 --model cpu
  cp "$scripts/../testdata/credit-v1.checkpoint" gpu.checkpoint
  fit "${credit[@]}" --max-leaves 4 --n-estimators 100 --model gpu -d gpu
  grep -q resumed lines
  cmp cpu gpu
}

case_boosting_on_two_gpus() {
  same_model "${credit[@]}" -- -p 2 -b mpi
  same_model "${credit[@]}" -- -p 2 -b nccl
}

step() {
  nmt-step --vocabs words.yml words.yml --max-length 100 --seed 1 --label-smoothing 0.1 --overwrite --disp-freq 1u "$@" >lines 2>&3
}
close() { tensor-cat compare "$1" "$2" --atol "$3" --rtol "$3" >&3; }

# Every dropout, sentences longer than a warp, and heads wider than one.
long=(--train-sets long.src long.trg --valid-sets pairs.src pairs.trg --dim-emb 72 --transformer-heads 2 --transformer-dim-ffn 20
  --transformer-dropout 0.1 --transformer-dropout-attention 0.1 --transformer-dropout-ffn 0.1 --dropout-src 0.1 --dropout-trg 0.1
  --global-batch-words 120 --learn-rate 0.01 --optimizer-params 0.9 0.98 1e-3 0.01 --exponential-smoothing 0.01)
for side in src trg; do { cat pairs.$side; cat pairs.$side pairs.$side | xargs | cut -d' ' -f1-45; } >long.$side; done

case_gradients() {
  local model
  for model in post pre mixed; do
    step --train-sets pairs.src pairs.trg --pretrained-model $model.npz --devices 0 --write-gradient found.safetensors
    close found.safetensors $model.gradient.safetensors 1e-4
  done
}

case_updates() {
  local precision
  step "${long[@]}" --after 3u --model cpu.safetensors
  step "${long[@]}" --after 3u --model gpu.safetensors --device gpu
  grep -q '"gpus":\["' lines
  close gpu.safetensors.checkpoint cpu.safetensors.checkpoint 1e-4
  step "${long[@]}" --after 2u --model resumed.safetensors --devices 0
  step "${long[@]}" --after 3u --model resumed.safetensors --devices 0
  cmp gpu.safetensors resumed.safetensors
  step "${long[@]}" --after 1u --optimizer sgd --model sgd.safetensors
  for precision in float32:1e-6 tf32:1e-4 bfloat16:1e-3; do
    step "${long[@]}" --after 1u --optimizer sgd --model "${precision%:*}.safetensors" --devices 0 --precision "${precision%:*}"
    close "${precision%:*}.safetensors" sgd.safetensors "${precision#*:}"
  done
}

translate() { nmt-translate --vocabs words.yml words.yml --max-length-factor 1.2 "$@" 2>&3; }

# The same words, and numbers that are within a thousandth.
same_text() {
  awk 'NR == FNR { text[FNR] = $0; count = FNR; next }
    { if (split(text[FNR], other, /[ :,]+/) != split($0, own, /[ :,]+/)) exit 1
      for (at in own) if (own[at] != other[at] && (own[at] !~ /^-?[0-9]+\./ || (own[at] - other[at]) ^ 2 > 1e-6)) exit 1 }
    END { if (count == 0 || FNR != count || NR != 2 * count) exit 1 }' "$1" "$2"
}

case_decoding() {
  local model
  for model in post pre mixed; do
    translate --model $model.npz --n-best --beam-size 3 <long.src >cpu
    translate --model $model.npz --n-best --beam-size 3 --devices 0 <long.src >gpu
    same_text cpu gpu
    translate --model $model.npz --score long.src long.trg >cpu
    translate --model $model.npz --score long.src long.trg --devices 0 >gpu
    same_text cpu gpu
  done
  translate --models post.npz pre.npz --n-best --beam-size 3 --beam-rule transformers <pairs.src >cpu
  translate --models post.npz pre.npz --n-best --beam-size 3 --beam-rule transformers --devices 0 <pairs.src >gpu
  same_text cpu gpu
}

case_translation_on_two_gpus() {
  local layout
  step "${long[@]}" --after 2u --model cpu.safetensors
  for layout in '--devices 0 1' '--devices 1 0 --backend nccl' '--device gpu --processes 2' "--devices $(seq -s ' ' 0 $((GPUS / 2 * 2 - 1))) --processes 2 --backend nccl"; do
    rm -f gpu.safetensors*
    # shellcheck disable=SC2086 # It is several flags.
    step "${long[@]}" --after 2u --model gpu.safetensors $layout
    close gpu.safetensors cpu.safetensors 1e-4
  done
  # Its gradient has three buckets, of which NCCL sums the first two during the backward pass.
  local wide=(--train-sets pairs.src pairs.trg --dim-emb 128 --transformer-dim-ffn 2048 --enc-depth 2 --dec-depth 2
    --global-batch-words 12 --optimizer sgd --learn-rate 0.1 --after 2u)
  step "${wide[@]}" --model wide-cpu.safetensors
  step "${wide[@]}" --model wide-gpu.safetensors --device gpu --processes 2 --backend nccl
  close wide-gpu.safetensors wide-cpu.safetensors 1e-4
  translate --model post.npz --beam-size 2 --devices 0 1 <pairs.src | cmp - <(translate --model post.npz --beam-size 2 <pairs.src)
}

(($# > 0)) || set -- trees losses gradients updates decoding boosting_on_two_gpus translation_on_two_gpus
for name; do
  if [[ $name == *two_gpus ]] && ((${GPUS:=1} < 2)); then
    echo "left out, as it needs a second GPU: $name"
  else
    "case_$name"
    echo "passed: $name"
  fi
done
