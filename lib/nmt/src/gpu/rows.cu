// The kernels of a Transformer that work on values or on rows. Each has a twin on the CPU that says what it computes.
//
// No float is summed by atomics, so a run gives the same bits each time.

typedef Slice<const float> Input;
typedef Slice<float> Output;

constexpr u32 NO_WORD = 0xffffffff;
constexpr float LOWEST = -3.402823466e38f;

// A warp's number in the grid, and a thread's in its warp.
#define WARP_NUMBER ((u64)blockIdx.x * WARPS + threadIdx.x / WARP)
#define LANE (threadIdx.x % WARP)

// Dropout. Without keys, nothing is dropped.
#define MASK Slice<const u64> mask_keys, u64 site, u64 threshold, float survivor
#define MASK_KEY(row, head) (mask_keys.length ? (u32)mix(mask_keys[row], site + ((u64)(head) << 32)) : 0)
#define MASK_FACTOR(key, column) (mask_keys.length ? mask_factor(key, column, threshold, survivor) : 1.0f)

INLINE float mask_factor(u32 key, u32 column, u64 threshold, float survivor) {
  u32 bits = key + column * 0x9e3779b9u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
  return bits < threshold ? 0 : survivor;
}

KERNEL add_terms(Input terms, Output sums) { FOR_EACH(at, sums.length) sums[at] += terms[at]; }

KERNEL add_bias(Input bias, u64 is_relu, Output rows) {
  u64 start = WARP_NUMBER * bias.length;
  for (u32 column = LANE; start < rows.length && column < bias.length; column += WARP) {
    float value = rows[start + column] + bias[column];
    rows[start + column] = is_relu && value < 0 ? 0 : value;
  }
}

KERNEL gate_values(Input gate, Output values) { FOR_EACH(at, values.length) values[at] = gate[at] > 0 ? values[at] : 0; }

// `terms` may be empty.
KERNEL drop_out(MASK, u64 width, Input terms, Output rows) {
  u64 row = WARP_NUMBER;
  if (row >= mask_keys.length) return;
  u32 key = MASK_KEY(row, 0);
  for (u32 column = LANE; column < width; column += WARP) {
    u64 at = row * width + column;
    rows[at] = rows[at] * MASK_FACTOR(key, column) + (terms.length ? terms[at] : 0);
  }
}

// Writes the activation of `input` to `values`, or multiplies them by its derivative.
KERNEL activate(u64 is_gelu, u64 is_backward, Input input, Output values) {
  FOR_EACH(at, input.length) {
    float x = input[at], factor = is_gelu ? 0.5f * erfcf(-0.70710678f * x) : 1 / (1 + expf(-x));
    float derivative = is_gelu ? 0.39894228f * expf(-0.5f * x * x) : factor * (1 - factor);
    values[at] = is_backward ? values[at] * (factor + x * derivative) : x * factor;
  }
}

KERNEL embed(MASK, u64 width, Input table, Input vectors, Slice<const u32> words, Slice<const u32> positions, Output rows) {
  u64 row = WARP_NUMBER;
  if (row >= words.length) return;
  float factor = sqrtf(width) * MASK_FACTOR(MASK_KEY(row, 0), 0);
  for (u32 column = LANE; column < width; column += WARP)
    rows[row * width + column] =
        vectors[positions[row] * width + column] + (words[row] == NO_WORD ? 0 : factor * table[words[row] * width + column]);
}

// `sorted` has a word and a row in each value. The block of a word's first row takes all its rows.
KERNEL embed_backward(MASK, u64 width, Slice<const u64> sorted, Input slopes, Output sums) {
  u64 first = blockIdx.x, word = sorted[first] >> 32;
  if (word == NO_WORD || (first > 0 && sorted[first - 1] >> 32 == word)) return;
  for (u32 column = threadIdx.x; column < width; column += THREADS) {
    float sum = 0;
    for (u64 at = first; at < sorted.length && sorted[at] >> 32 == word; at++) {
      u32 row = sorted[at];
      sum += MASK_FACTOR(MASK_KEY(row, 0), 0) * slopes[row * width + column];
    }
    sums[word * width + column] += sqrtf(width) * sum;
  }
}

struct Moments {
  float mean, sharpness;
};

INLINE Moments moments_of(Input rows, u64 start, u32 width) {
  float sum = 0, squares = 0;
  for (u32 column = LANE; column < width; column += WARP) sum += rows[start + column];
  float mean = over_warp(sum, Sum()) / width;
  for (u32 column = LANE; column < width; column += WARP) squares += (rows[start + column] - mean) * (rows[start + column] - mean);
  return {mean, 1 / sqrtf(over_warp(squares, Sum()) / width + 1e-6f)};
}

KERNEL normalise(Input input, Input scale, Input bias, Output output) {
  u64 width = scale.length, start = WARP_NUMBER * width;
  if (start >= input.length) return;
  Moments row = moments_of(input, start, width);
  for (u32 column = LANE; column < width; column += WARP)
    output[start + column] = (input[start + column] - row.mean) * row.sharpness * scale[column] + bias[column];
}

// Leaves in `terms` what each row adds to the scale's gradient.
KERNEL normalise_backward(Input input, Input scale, Output slopes, Output terms) {
  u64 width = scale.length, start = WARP_NUMBER * width;
  if (start >= input.length) return;
  Moments row = moments_of(input, start, width);
  float sum = 0, along = 0;
  for (u32 column = LANE; column < width; column += WARP) {
    float slope = slopes[start + column], term = slope * (input[start + column] - row.mean) * row.sharpness;
    terms[start + column] = term;
    sum += slope * scale[column], along += term * scale[column];
  }
  sum = over_warp(sum, Sum()) / width, along = over_warp(along, Sum()) / width;
  for (u32 column = LANE; column < width; column += WARP) {
    float standard = (input[start + column] - row.mean) * row.sharpness;
    slopes[start + column] = (slopes[start + column] * scale[column] - standard * along - sum) * row.sharpness;
  }
}

// A block takes a row of logits in the kernels below.
template <class Row> INLINE float log_partition(Row logits, u64 start, u32 words, float (&room)[WARPS]) {
  float greatest = LOWEST, sum = 0;
  for (u32 word = threadIdx.x; word < words; word += THREADS) greatest = fmaxf(greatest, logits[start + word]);
  greatest = over_block(greatest, Greatest(), room);
  for (u32 word = threadIdx.x; word < words; word += THREADS) sum += expf(logits[start + word] - greatest);
  return greatest + logf(over_block(sum, Sum(), room));
}

KERNEL log_probabilities(u64 words, Input logits, Slice<const u32> labels, Output scores) {
  __shared__ float room[WARPS];
  u64 start = blockIdx.x * words;
  float partition = log_partition(logits, start, words, room);
  if (threadIdx.x == 0) scores[blockIdx.x] = logits[start + labels[blockIdx.x]] - partition;
}

KERNEL cross_entropy(u64 words, float smoothing, Slice<const u32> labels, Output logits, Output losses) {
  __shared__ float room[WARPS];
  u64 start = blockIdx.x * words;
  float partition = log_partition(logits, start, words, room), expected = 0;
  for (u32 word = threadIdx.x; word < words; word += THREADS) {
    float logit = logits[start + word], share = smoothing / words + (word == labels[blockIdx.x] ? 1 - smoothing : 0);
    expected += share * logit;
    logits[start + word] = expf(logit - partition) - share;
  }
  expected = over_block(expected, Sum(), room);
  if (threadIdx.x == 0) losses[blockIdx.x] = partition - expected;
}

// Writes each row's `most` best words, each in the low half of a value whose high half is its score.
KERNEL best_words(u64 words, u64 most, Slice<const u32> banned, Input scores, Output logits, Slice<u64> best) {
  __shared__ float room[WARPS];
  __shared__ u64 key_room[WARPS];
  u64 start = blockIdx.x * words;
  float base = scores[blockIdx.x] - log_partition(logits, start, words, room), never = __uint_as_float(0xff800000);
  for (u32 at = threadIdx.x; at < banned.length; at += THREADS) logits[start + banned[at]] = never;
  __syncthreads();
  for (u32 place = 0; place < most; place++) {
    // An integer that is in the order of the scores, and among equal ones is greater for the earlier word.
    u64 key = 0;
    for (u32 word = threadIdx.x; word < words; word += THREADS) {
      u32 bits = __float_as_uint(logits[start + word] + base);
      key = Greatest()(key, (u64)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~word);
    }
    u32 word = ~(u32)over_block(key, Greatest(), key_room);
    if (word % THREADS == threadIdx.x) {
      best[blockIdx.x * most + place] = (u64)__float_as_uint(logits[start + word] + base) << 32 | word;
      logits[start + word] = never;
    }
  }
}

// Each block writes its share of the sum of the squares of `values` times `scale`.
KERNEL add_up_squares(Input values, float scale, Slice<double> shares) {
  __shared__ double room[WARPS];
  double sum = 0;
  FOR_EACH(at, values.length) sum += (values[at] * scale) * (values[at] * scale);
  sum = over_block(sum, Sum(), room);
  if (threadIdx.x == 0) shares[blockIdx.x] = sum;
}

// Adam, or without moments plain descent. `average` may be empty too.
KERNEL move_values(float scale, float rate, float first_beta, float second_beta, float first_correction,
                   float second_correction, float epsilon, float decay, float averaging, Input gradient, Output values,
                   Output first, Output second, Output average) {
  FOR_EACH(at, values.length) {
    float direction = gradient[at] * scale, value = values[at];
    if (first.length) {
      float mean = first_beta * first[at] + (1 - first_beta) * direction;
      float square = second_beta * second[at] + (1 - second_beta) * (direction * direction);
      first[at] = fabsf(mean) < 1e-30f ? 0 : mean, second[at] = square < 1e-30f ? 0 : square;
      direction = mean * first_correction / (sqrtf(square * second_correction) + epsilon) + decay * value;
    }
    values[at] = value -= rate * direction;
    if (average.length) average[at] += averaging * (value - average[at]);
  }
}
