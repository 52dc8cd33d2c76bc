# shellcheck shell=bash
# The files and programs that the examples of the manual name.
# shellcheck source=bins/tests/clusters/prelude.sh
source "${BASH_SOURCE%/*}/prelude.sh"

ln -s $SCRIPTS scripts
export MUSTER_HOST_LOCK=$PWD/host.lock PATH=$PWD:$PATH
awk 'BEGIN { print "town,size,store,department,day,margin,units,price"
  for (i = 0; i < 120; i++) print (i % 2 ? "Bonn" : "Ulm") "," 30 + i * 7 % 60 ",s" i % 3 ",d" i % 2 "," int(i / 6) "," 1 + i % 3 "," i % 5 "," 90 + i * 21 % 180 + i % 7 }' >all.csv
cut -d, -f1,2,8 all.csv | tee valid.csv test.csv new.csv >train.csv
awk -v items=3 -v days=120 -v history=demand.csv -v future=plan.csv -v truth=/dev/null -f scripts/lib/toy-sales.awk
cp all.csv sales.csv; awk -F, 'NR > 1 { print $7 / 3 "," $2 / 7 "," $8 / 9 }' all.csv | gzip >HIGGS.csv.gz
awk -v pairs=200 -f scripts/lib/toy-corpus.awk >pairs
cut -f1 pairs >train.en; cut -f2 pairs >train.de; head -n 3 train.en | tee dev.en >test.en; head -n 3 train.de >dev.de
printf '%s\n' 'train-sets: [train.en, train.de]' 'valid-sets: [dev.en, dev.de]' 'vocabs: [joint.spm, joint.spm]' 'dim-emb: 16' 'transformer-dim-ffn: 16' 'seed: 1' >train.yml
for program in python train predict; do printf '#!/bin/sh\necho 1\n' >$program; done
printf '#!/bin/sh\necho {\\"things\\":1}\n' >count-things; chmod +x python train predict count-things
echo '{"space": {"lr": {"type": "float", "low": 0.1, "high": 1}}, "optimizer": {"params": {"max_trials": 2}}}' >study.json
for rank in 0 1 2 3; do cp $TESTDATA/transformer/v1.safetensors grad.$rank.safetensors; done
cp $TESTDATA/digits/float.onnx net.onnx; cp $TESTDATA/digits/calibration.safetensors calib.safetensors; cp $TESTDATA/digits/test.safetensors eval.safetensors
cp -r $TESTDATA/sentences minilm; cp minilm/lines.txt sentences.txt
