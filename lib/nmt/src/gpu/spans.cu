// Attention. A warp takes one head of one token, and meets the other side 32 tokens at a time, a lane for each.
// The softmax is kept as a running maximum and sum, so no weight is ever stored. This follows rows.cu.

struct Span {
  u32 first_query, end_query, first_key, end_key;
};

// A warp's shared memory. The spare column lets a lane read along its own row without a conflict of banks.
struct Desk {
  float tile[WARP][WARP + 1];
  float weights[WARP];
  u32 rows[WARP];
};

// The values of one head within a matrix of all heads.
struct Head {
  u32 stride, width, number;

  __device__ u64 of(u32 row) const { return (u64)row * stride + number * width; }
};

#define TAKE_HEAD(tokens)                                           \
  __shared__ Desk desks[WARPS];                                     \
  Desk &desk = desks[threadIdx.x / WARP];                           \
  if (WARP_NUMBER >= (tokens) * heads) return;                      \
  u32 own = WARP_NUMBER / heads;                                    \
  Head head = {(u32)(heads * width), (u32)width, (u32)(WARP_NUMBER % heads)}; \
  float scale = 1 / sqrtf(width)

INLINE Span span_of(Slice<const Span> spans, u32 row, bool is_key) {
  u32 low = 0, high = spans.length - 1;
  while (low < high) {
    u32 middle = (low + high) / 2;
    if (row < (is_key ? spans[middle].end_key : spans[middle].end_query)) high = middle;
    else low = middle + 1;
  }
  return spans[low];
}

// Each lane names its row on the other side.
INLINE void seat(Desk &desk, u32 row) {
  __syncwarp();
  desk.rows[LANE] = row;
  __syncwarp();
}

// The product of row `own` of `one` with the lane's row of `other`. The first `count` lanes have one.
INLINE float compare(Desk &desk, Head head, Input one, u32 own, Input other, u32 count) {
  float sum = 0;
  for (u32 start = 0; start < head.width; start += WARP) {
    u32 length = least(WARP, head.width - start);
    for (u32 at = 0; at < count && LANE < length; at++) desk.tile[at][LANE] = other[head.of(desk.rows[at]) + start + LANE];
    if (LANE < length) desk.weights[LANE] = one[head.of(own) + start + LANE];
    __syncwarp();
    for (u32 at = 0; at < length && LANE < count; at++) sum += desk.weights[at] * desk.tile[LANE][at];
    __syncwarp();
  }
  return sum;
}

// Row `own` of `output` becomes `kept` times itself, unless it `is_first`, plus the lanes' weighted rows of `other`.
INLINE void blend(Desk &desk, Head head, float weight, Input other, u32 count, Output output, u32 own, bool is_first,
                  float kept = 1) {
  desk.weights[LANE] = weight;
  __syncwarp();
  for (u32 column = LANE; column < head.width; column += WARP) {
    float sum = is_first ? 0 : kept * output[head.of(own) + column];
    for (u32 at = 0; at < count; at++) sum += desk.weights[at] * other[head.of(desk.rows[at]) + column];
    output[head.of(own) + column] = sum;
  }
  __syncwarp();
}

// A softmax over the scores that have come so far.
struct Running {
  float greatest = LOWEST, sum = 0;

  // Takes a score from each of `count` lanes. Returns its weight, and sets by what the earlier weights shrink.
  __device__ float take(float score, u32 count, float &shrink) {
    float before = greatest, before_sum = sum;
    greatest = fmaxf(greatest, over_warp(LANE < count ? score : LOWEST, Greatest()));
    float weight = LANE < count ? expf(score - greatest) : 0, kept = before_sum * expf(before - greatest);
    sum = kept + over_warp(weight, Sum());
    shrink = kept / sum;
    return weight / sum;
  }
};

INLINE u32 keys_seen(Span span, u32 query, bool is_causal) {
  return is_causal ? query - span.first_query + 1 : span.end_key - span.first_key;
}

// Without `spans`, each query has its own list of rows in `histories`.
KERNEL attend(MASK, u64 tokens, u64 heads, u64 width, u64 is_causal, Slice<const Span> spans, Slice<const u32> histories,
              Input queries, Input keys, Input values, Output output) {
  TAKE_HEAD(tokens);
  Span span = spans.length ? span_of(spans, own, false) : Span{};
  u32 seen = spans.length ? keys_seen(span, own, is_causal) : histories.length / tokens, key = MASK_KEY(own, head.number);
  Running softmax;
  for (u32 first = 0; first < seen; first += WARP) {
    u32 count = least(WARP, seen - first), place = first + least(LANE, count - 1);
    seat(desk, spans.length ? span.first_key + place : histories[(u64)own * seen + place]);
    float shrink, weight = softmax.take(scale * compare(desk, head, queries, own, keys, count), count, shrink);
    blend(desk, head, weight * MASK_FACTOR(key, place), values, count, output, own, first == 0, shrink);
  }
}

// The queries' gradient. It leaves two `notes` for each head of each: the logarithm of the softmax's sum, and the mean
// of the weights' gradient.
KERNEL attend_backward_queries(MASK, u64 tokens, u64 heads, u64 width, u64 is_causal, Slice<const Span> spans, Input queries,
                               Input keys, Input values, Input slopes, Output notes, Output of_queries) {
  TAKE_HEAD(tokens);
  Span span = span_of(spans, own, false);
  u32 seen = keys_seen(span, own, is_causal), key = MASK_KEY(own, head.number);
  Running softmax;
  float mean = 0, score = 0, slope = 0;
  for (u32 pass = 0; pass < 2; pass++) {
    for (u32 first = 0; first < seen; first += WARP) {
      u32 count = least(WARP, seen - first);
      // Most sentences fit one tile, whose products the second pass still has.
      if (pass == 0 || seen > WARP) {
        seat(desk, span.first_key + first + LANE);
        score = scale * compare(desk, head, queries, own, keys, count);
        slope = MASK_FACTOR(key, first + LANE) * compare(desk, head, slopes, own, values, count);
      }
      if (pass == 0) {
        float shrink, weight = softmax.take(score, count, shrink);
        mean = shrink * mean + over_warp(weight * slope, Sum());
      } else {
        float weight = expf(score - softmax.greatest) / softmax.sum;
        blend(desk, head, scale * weight * (slope - mean), keys, count, of_queries, own, first == 0);
      }
    }
  }
  if (LANE == 0) notes[2 * WARP_NUMBER] = softmax.greatest + logf(softmax.sum), notes[2 * WARP_NUMBER + 1] = mean;
}

KERNEL attend_backward_keys(MASK, u64 tokens, u64 heads, u64 width, u64 is_causal, Slice<const Span> spans, Input queries,
                            Input keys, Input values, Input slopes, Input notes, Output of_keys, Output of_values) {
  TAKE_HEAD(tokens);
  Span span = span_of(spans, own, true);
  u32 place = own - span.first_key, earliest = span.first_query + (is_causal ? place : 0);
  for (u32 first = earliest; first < span.end_query; first += WARP) {
    u32 count = least(WARP, span.end_query - first), query = first + least(LANE, count - 1);
    u64 note = 2 * (query * heads + head.number);
    seat(desk, query);
    float weight = expf(scale * compare(desk, head, keys, own, queries, count) - notes[note]);
    float factor = MASK_FACTOR(MASK_KEY(query, head.number), place);
    float slope = factor * compare(desk, head, values, own, slopes, count);
    blend(desk, head, weight * factor, slopes, count, of_values, own, first == earliest);
    blend(desk, head, scale * weight * (slope - notes[note + 1]), queries, count, of_keys, own, first == earliest);
  }
}
