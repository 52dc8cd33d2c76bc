train-sets: [pairs.src, pairs.trg]
valid-sets: [pairs.src, pairs.trg]
vocabs: [words.yml, words.yml]
dim-emb: 8
transformer-heads: 2
transformer-dim-ffn: 8
transformer-dropout: 0.1
tied-embeddings-all: true
max-length: 100
mini-batch: 3
learn-rate: 0.01
exponential-smoothing: 0.01
valid-freq: 1u
threads: 1
seed: 1
