// The search among histograms that stay on the device. Each score has the bits of the host's, in `grow/split.rs`,
// `grow/random_split.rs` and `grow/symmetric.rs`: the same operations in the same order.
//
// `kept` has a cumulative histogram of `length` integers for each group.

struct Feature {
  u32 number, first_bin, bins;
  // Where a shortlist has its bins if it is categorical, and else 0.
  u32 listed_at;
  i64 direction;
};

enum Ranking : u64 { BY_BEST, BY_RANDOM, BY_LEVEL };

struct Question {
  Ranking ranking;
  u64 length, lanes, count_bits, has_hessians, is_bounded;
  i64 min_rows;
  double lambda;
  // Of a random tree: the most bits with which a feature is tried.
  u64 chance;
  // Of a level.
  u64 most_thresholds, offsets, noises;
  double noise;
};

struct Searched {
  u64 group;
  double low, high;
  u64 stream;
};

struct Sums {
  i64 rows, gradient, hessian;

  __device__ Sums operator-(Sums other) const { return {rows - other.rows, gradient - other.gradient, hessian - other.hessian}; }
};

// One feature's bins in one leaf.
struct Bins {
  const Question &question;
  Slice<const i64> kept;
  Feature feature;
  Searched leaf;

  __device__ Sums operator[](u64 bin) const {
    u64 lanes = question.lanes, at = leaf.group * question.length + (feature.first_bin + bin) * lanes;
    i64 last = kept[at + lanes - 1], rows = last & ((1ll << question.count_bits) - 1), beside = last >> question.count_bits;
    if (lanes == 1) return {rows, beside, rows};
    return {rows, kept[at], lanes == 3 ? kept[at + 1] : question.has_hessians ? beside : rows};
  }

  __device__ Sums total() const { return (*this)[feature.bins - 1]; }
  __device__ double weight(Sums sums) const { return (double)sums.hessian + question.lambda; }
  __device__ double step(Sums sums) const { return fmin(fmax((double)-sums.gradient / weight(sums), leaf.low), leaf.high); }
  __device__ double worth(Sums sums) const { return -step(sums) * (2.0 * (double)sums.gradient + step(sums) * weight(sums)); }

  __device__ double score(u64 bin, bool leaves_out_missing) const {
    Sums passing = leaves_out_missing ? (*this)[bin] - (*this)[0] : (*this)[bin], all = total(), failing = all - passing;
    if (passing.rows < question.min_rows || failing.rows < question.min_rows) return 0;
    if (question.is_bounded) {
      double low = step(passing), high = step(failing);
      bool is_allowed = low != high && (high - low) * (double)(bin ? feature.direction : 0) >= 0;
      return is_allowed ? fmax(worth(passing) + worth(failing) - worth(all), 0.0) : 0;
    }
    double one = passing.gradient, other = failing.gradient;
    return (one * one * weight(failing) + other * other * weight(passing)) / (weight(passing) * weight(failing));
  }

  __device__ double gain(u64 bin, bool leaves_out_missing) const {
    double own = score(bin, leaves_out_missing), gradient = total().gradient;
    return own > 0 ? own - (question.is_bounded ? 0 : gradient * gradient / weight(total())) : 0;
  }

  // The first bin up to which there are so many rows with a value, or else the last.
  __device__ u64 first_with(i64 rows) const {
    u64 low = 0, high = feature.bins - 1;
    while (low < high) {
      u64 middle = (low + high) / 2;
      if ((*this)[middle].rows - (*this)[0].rows < rows) low = middle + 1;
      else high = middle;
    }
    return low;
  }
};

// Positive scores are in the order of their bits, and all others lie at or below 0.
INLINE void keep_best(i64 &best, double score) { best = Greatest()(best, __double_as_longlong(score)); }

INLINE i64 best_threshold(const Bins &bins) {
  i64 best = 0;
  for (u32 bin = threadIdx.x; bin < bins.feature.bins; bin += THREADS) {
    keep_best(best, bins.score(bin, false));
    if (bins[0].rows > 0) keep_best(best, bins.score(bin, true));
  }
  return best;
}

INLINE i64 random_threshold(const Bins &bins) {
  u64 stream = bins.leaf.stream, place = 2ull * bins.feature.number;
  if (threadIdx.x > 0 || mix(stream, place) > bins.question.chance) return 0;
  i64 best = 0, missing = bins[0].rows, rows = bins.total().rows, fewest = bins.question.min_rows;
  u64 first = bins.first_with(fewest), end = bins.first_with(rows - missing - fewest + 1);
  if (first < end) {
    u64 bin = first + mix(stream, place + 1) % (end - first);
    keep_best(best, bins.score(bin, missing > 0 || 2 * bins[bin].rows < rows));
    if (missing > 0) keep_best(best, bins.score(bin, false));
  }
  if (missing > 0) keep_best(best, bins.score(0, false));
  return best;
}

INLINE i64 threshold_of_level(const Question &question, Slice<const i64> kept, Feature feature, Slice<const Searched> leaves) {
  u32 ways = 1;
  for (u64 at = 0; at < leaves.length; at++)
    if (Bins{question, kept, feature, leaves[at]}[0].rows > 0) ways = 2;
  u64 spacing = (feature.bins - 2) / question.most_thresholds + 1, first = 1 + mix(question.offsets, feature.number) % spacing;
  i64 best = 0;
  for (u32 bin = threadIdx.x; bin + 1 < feature.bins; bin += THREADS) {
    if (bin > 0 && (bin < first || (bin - first) % spacing > 0)) continue;
    for (u32 way = 0; way < ways; way++) {
      double gain = 0;
      for (u64 at = 0; at < leaves.length; at++) gain += Bins{question, kept, feature, leaves[at]}.gain(bin, way);
      keep_best(best, gain);
    }
  }
  return best;
}

// A level's gain with the feature's noise, as an integer above 0 that is in its order.
INLINE u64 with_noise(const Question &question, Feature feature, double gain) {
  double draws = 0;
  for (u64 at = 0; at < 3; at++) draws += ((double)(mix(mix(question.noises, feature.number), at) >> 12) + 0.5) / 4503599627370496.0;
  i64 bits = __double_as_longlong(sqrt(gain) + question.noise * (2.0 * (draws - 1.5)));
  return bits < 0 ? ~bits : bits | 1ull << 63;
}

// Writes how good each feature (x) is in each leaf (y), or in all together. 0 stands for no threshold that helps.
KERNEL rank_features(Slice<const Question> questions, Slice<const Searched> leaves, Slice<const Feature> features,
                     Slice<const i64> kept, Slice<u64> ranks) {
  __shared__ i64 room[WARPS];
  const Question question = questions[0];
  Feature feature = features[blockIdx.x];
  if (feature.listed_at) return;
  Bins bins{question, kept, feature, leaves[blockIdx.y]};
  i64 best = question.ranking == BY_BEST     ? best_threshold(bins)
             : question.ranking == BY_RANDOM ? random_threshold(bins)
                                             : threshold_of_level(question, kept, feature, leaves);
  best = over_block(best, Greatest(), room);
  if (threadIdx.x > 0) return;
  bool has_noise = question.ranking == BY_LEVEL && best > 0;
  ranks[blockIdx.y * features.length + blockIdx.x] = has_noise ? with_noise(question, feature, __longlong_as_double(best)) : best;
}

// Writes each leaf's shortlist of `width` bins. Its first holds 1 more than the place of the best feature, or 0.
// That feature's bins follow. Ties go to the first feature.
KERNEL list_features(u64 width, Slice<const Question> questions, Slice<const Searched> leaves, Slice<const Feature> features,
                     Slice<const i64> kept, Slice<const u64> ranks, Slice<i64> lists) {
  __shared__ u64 room[WARPS];
  const Question question = questions[0];
  u64 row = question.ranking == BY_LEVEL ? 0 : blockIdx.x * features.length, rank = 0, from_end = 0;
  for (u64 at = threadIdx.x; at < features.length; at += THREADS)
    if (!features[at].listed_at && ranks[row + at] > rank) rank = ranks[row + at], from_end = features.length - at;
  bool leads = rank == over_block(rank, Greatest(), room);
  u64 best = features.length - over_block(leads ? from_end : 0, Greatest(), room);

  u64 lanes = question.lanes, list = blockIdx.x * width * lanes, histogram = leaves[blockIdx.x].group * question.length;
  if (threadIdx.x == 0) lists[list] = best < features.length ? best + 1 : 0;
  for (u64 place = 0; place < features.length; place++) {
    Feature feature = features[place];
    u64 listed_at = place == best ? 1 : feature.listed_at;
    for (u64 at = threadIdx.x; listed_at && at < feature.bins * lanes; at += THREADS)
      lists[list + listed_at * lanes + at] = kept[histogram + feature.first_bin * lanes + at];
  }
}

// Makes `summed` cumulative, keeps it as the histogram of `smaller`, and clears it. A block takes one feature.
// Unless it is the root, `larger` gets what is left of `parent`, which is one of the two.
KERNEL keep_histogram(u64 lanes, u64 parent, u64 smaller, u64 larger, Slice<const Feature> features, Slice<u64> summed,
                      Slice<u64> kept) {
  __shared__ u64 shares[THREADS];
  Feature feature = features[blockIdx.x];
  u32 each = (feature.bins + THREADS - 1) / THREADS;
  u32 first = feature.first_bin + threadIdx.x * each, end = least(first + each, feature.first_bin + feature.bins);
  for (u32 lane = 0; lane < lanes; lane++) {
    u64 sum = 0;
    for (u32 bin = first; bin < end; bin++) sum += summed[bin * lanes + lane];
    shares[threadIdx.x] = sum, sum = 0;
    __syncthreads();
    for (u32 thread = 0; first < end && thread < threadIdx.x; thread++) sum += shares[thread];
    __syncthreads();
    for (u32 bin = first; bin < end; bin++) {
      u64 at = bin * lanes + lane;
      sum += summed[at], summed[at] = 0;
      if (larger != smaller) kept[larger * summed.length + at] = kept[parent * summed.length + at] - sum;
      kept[smaller * summed.length + at] = sum;
    }
  }
}

// Makes the histogram of group 0 the sum of all, in which each row has gained its leaf's shift.
KERNEL shift_root(u64 length, u64 lanes, u64 count_bits, Slice<const Group> groups, Slice<const u64> shifts, Slice<u64> kept) {
  FOR_EACH(bin, length / lanes) {
    u64 sums[3] = {};
    for (u64 group = 0; group < groups.length; group++) {
      u64 at = group * length + bin * lanes;
      for (u32 lane = 0; lane < 3; lane++) sums[lane] += lane < lanes ? kept[at + lane] : 0;
      sums[0] += shifts[groups[group].leaf] * (kept[at + lanes - 1] & ((1ull << count_bits) - 1));
    }
    for (u32 lane = 0; lane < 3; lane++)
      if (lane < lanes) kept[bin * lanes + lane] = sums[lane];
  }
}
