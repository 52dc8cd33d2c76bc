# shellcheck shell=bash
# Quantises a small network for handwritten digits, with a search on two nodes.
# shellcheck disable=SC2154 # scripts/demo sets root.

set_up_onnx_runtime || exit 1
digits=$root/testdata/digits
cat >study.json <<'JSON'
{"optimizer": {"params": {"max_trials": 30, "benchmark": {"nthreads": 1, "duration_seconds": 0.3}}}}
JSON

node() {
  "$root/scripts/quantize" --config study.json --store store --node "$1" --model "$digits/float.onnx" \
    --calibration "$digits/calibration.safetensors" --data "$digits/test.safetensors" --out "$1.onnx" >"$1.json" 2>"$1.log" ||
    { cat "$1.log" >&2; return 1; }
}

SECONDS=0
echo "Searching 30 ways to quantise a network for handwritten digits, on two nodes"
node node-a &
node node-b
wait $!
tpe-study trials --store store | while read -r line; do
  LC_ALL=C printf '%2d/30  %s  accuracy %.3f  latency %.3f ms  %3.0f%% of the layers in int8\n' "$(field trial "$line")" \
    "$(field node "$line")" "$(field accuracy "$line")" "$(field latency_ms "$line")" "$(field quantization_ratio "$line")e2"
done

best=$(<node-a.json)
cmp node-a.onnx node-b.onnx
echo
echo "After $SECONDS s both nodes wrote the model of trial $(field trial "$best"). On $(field held_out "$best") digits that the search never saw:"
for row in float:float_ int8:; do
  kind=${row#*:}
  LC_ALL=C printf '  %-6s accuracy %.3f  latency %.3f ms  %3d kB\n' "${row%:*}" \
    "$(field "${kind}accuracy" "$best")" "$(field "${kind}latency_ms" "$best")" "$(($(field "${kind}size_bytes" "$best") / 1000))"
done
