//! Marian's options that Muster does not use. One that can change what Marian computes or writes is unsupported,
//! and refused unless it is off. Only the others are idle.

/// These tune memory, speed or the form of messages. Rows need no padding here, so there are no maxi-batches to sort.
pub(super) const IDLE: &str = "workspace log-level log-time-zone quiet quiet-translation check-nan num-devices \
    maxi-batch maxi-batch-sort data-threads tsv version";

/// These act only in other types of model, or together with an unsupported option.
pub(super) const IDLE_IN_MODELS: &str = "dim-rnn enc-type enc-cell enc-cell-depth dec-cell dec-cell-base-depth \
    dec-cell-high-depth skip layer-normalization dropout-rnn factors-combine transformer-rnn-projection \
    transformer-dim-aan transformer-aan-depth transformer-aan-activation transformer-aan-nogate \
    transformer-guided-alignment-layer separator-symbol bert-mask-symbol bert-sep-symbol bert-class-symbol \
    bert-masking-fraction bert-train-type-embeddings bert-type-vocab-size comet-final-sigmoid comet-stop-grad \
    comet-mix comet-mix-norm comet-pool comet-mix-transformation comet-dropout comet-mixup comet-mixup-reg \
    comet-augment-bad comet-pooler-ffn ulr-query-vectors ulr-keys-vectors ulr-trainable-transformation ulr-dim-emb \
    ulr-dropout ulr-softmax-temperature";

/// `mini-batch-fit` and its `workspace` are idle only where `global-batch-words` takes their place.
pub(super) const IDLE_IN_TRAINING: &str = "sync-sgd sigterm cost-type disp-label-counts tempdir sqlite sqlite-drop \
    no-nccl sharding sync-freq mini-batch-fit mini-batch-fit-step mini-batch-round-up gradient-checkpointing \
    shuffle-in-ram lr-report factor-weight guided-alignment-cost guided-alignment-weight data-weighting-type \
    embedding-normalization gradient-norm-average-window quantize-optimization-steps quantize-log-based \
    quantize-biases sentencepiece-max-lines valid-mini-batch quiet-validation";

pub(super) const IDLE_IN_TRANSLATION: &str = "seed model-mmap mini-batch mini-batch-words stat-freq quantize-range \
    best-deep transformer-depth-scaling";

/// After `=` stand the values that mean "off", where those are not false or 0.
pub(super) const UNSUPPORTED: &str = "fp16 authors cite build-info";

pub(super) const UNSUPPORTED_MODELS: &str = "factors-dim-emb lemma-dependency lemma-dim-emb right-left input-types \
    input-reorder input-join-fields transformer-no-projection transformer-pool transformer-ffn-depth=2 \
    transformer-decoder-ffn-depth=0,2 transformer-decoder-autoreg=self-attention transformer-tied-layers \
    transformer-train-position-embeddings transformer-train-positions transformer-attention-mask=default \
    transformer-alibi-shift transformer-alibi-trainable alibi transformer-disable-position-embeddings \
    transformer-no-bias transformer-no-affine ulr ignore-model-config no-spm-encode comet-prepend-zero \
    comet-use-separator";

pub(super) const UNSUPPORTED_TRAINING: &str = "transformer-depth-scaling unlikelihood-loss no-optimizer-reload \
    sentencepiece-alphas sentencepiece-options all-caps-every english-title-case-every mini-batch-words-ref \
    mini-batch-warmup mini-batch-track-lr lr-warmup-cycle lr-warmup-at-reload \
    exponential-smoothing-replace-freq guided-alignment=none data-weighting embedding-vectors embedding-fix-src \
    embedding-fix-trg custom-fallbacks dynamic-gradient-scaling normalize-gradient-by-ratio train-embedder-rank \
    quantize-bits best-deep multi-loss-type=sum,scaled overwrite-checkpoint=true cost-scaling throw-on-divergence \
    fp16-fallback-to-fp32 check-gradient-nan n-best word-scores tsv-fields=0,2";

pub(super) const UNSUPPORTED_TRANSLATION: &str = "allow-special alignment force-decode word-scores output-sampling \
    encryption-key-path skip-cost shortlist output-approx-knn optimize gemm-type=float32 \
    tsv-fields=0,1,2";

/// What to do instead of giving the unsupported option `name`.
pub(super) fn cure(name: &str) -> &'static str {
    match name {
        "fp16" => "leave it out, or give --precision bfloat16",
        "check-gradient-nan" => "leave it out, and such a gradient stops training at its last checkpoint",
        _ => "leave it out",
    }
}
