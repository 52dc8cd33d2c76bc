// The work on rows of a tree. Sums are integers and no product is fused, so every result has the CPU's bits.
//
// `order` has two halves, each with room for all rows. A node of the tree is a segment of one, in which the order of
// the rows does not matter. A split moves them to the same place in the other half.

struct Segment {
  // It has grown from its anchor: forwards, or backwards from there.
  u32 anchor, rows, is_backwards, half;

  __device__ u32 place() const { return anchor - is_backwards * rows; }
  __device__ u64 start(u64 order_length) const { return half * (order_length / 2) + place(); }
};

// The rows that end a tree together.
struct Group {
  u32 node, leaf;
};

// Where a feature's codes lie, in bytes.
struct Column {
  u64 start;
  u32 stride, is_wide;
};

// A feature's bins in a histogram.
struct Slot {
  u32 feature, first_bin;
};

// The bins that one block sums, and the slots that they belong to.
struct Window {
  u32 first_slot, slots, first_bin, bins;
};

// 48 KiB, which every device has for a block.
constexpr u32 TALLY_VALUES = 6144;

INLINE u32 code_of(Slice<const u8> codes, Column column, u32 row) {
  u64 at = column.start + (u64)row * column.stride;
  return column.is_wide ? codes[at] | codes[at + 1] << 8 : codes[at];
}

INLINE i64 nearest(double value) {
  const double grid = 6755399441055744.0;
  return (u64)__double_as_longlong(value + grid) - (u64)__double_as_longlong(grid);
}

// FreeBSD's algorithm and constants, as in the `libm` crate, for a power that is first kept within 350.
INLINE double exponential(double power) {
  if (power != power) return power;
  power = fmin(fmax(power, -350.0), 350.0);
  u32 size = __double_as_longlong(fabs(power)) >> 32;
  if (size <= 0x3e300000) return 1 + power;
  int doublings = size <= 0x3fd62e42  ? 0
                  : size < 0x3ff0a2b2 ? (power < 0 ? -1 : 1)
                                      : (int)(1.44269504088896338700 * power + (power < 0 ? -0.5 : 0.5));
  double high = power - doublings * 6.93147180369123816490e-01, low = doublings * 1.90821492927058770002e-10;
  double rest = high - low, square = rest * rest, series = 4.13813679705723846039e-08;
  series = -1.65339022054652515390e-06 + square * series;
  series = 6.61375632143793436117e-05 + square * series;
  series = -2.77777777770155933842e-03 + square * series;
  series = rest - square * (1.66666666666666019037e-01 + square * series);
  return (1 + (rest * series / (2 - series) - low + high)) * __longlong_as_double((i64)(doublings + 1023) << 52);
}

enum Loss : u64 { SQUARED, ABSOLUTE, HUBER, POISSON, GAMMA, TWEEDIE, QUANTILE, LOGISTIC };

// `weights` and `hessians` may be empty.
KERNEL differentiate(Loss loss, double parameter, Slice<const double> predictions, Slice<const double> targets,
                     Slice<const double> weights, Slice<double> gradients, Slice<double> hessians) {
  FOR_EACH(row, gradients.length) {
    double prediction = predictions[row], target = targets[row], error = prediction - target;
    double gradient = error, hessian = 1;
    if (loss == ABSOLUTE) {
      gradient = (double)(error > 0) - (double)(error < 0);
    } else if (loss == QUANTILE) {
      gradient = (double)(error > 0) * (1 - parameter) - (double)(error < 0) * parameter;
    } else if (loss == HUBER) {
      hessian = fmin(parameter / fabs(error), 1.0), gradient = hessian * error;
    } else if (loss == POISSON) {
      hessian = exponential(prediction), gradient = hessian - target;
    } else if (loss == GAMMA) {
      gradient = 1 - target / exponential(prediction);
    } else if (loss == TWEEDIE) {
      hessian = exponential((2 - parameter) * prediction), gradient = hessian * (1 - target / exponential(prediction));
    } else if (loss == LOGISTIC) {
      double mean = 1 / (1 + exponential(-prediction));
      gradient = mean - target, hessian = mean * (1 - mean);
    }
    double weight = weights.length ? weights[row] : 1;
    gradients[row] = weight * gradient;
    if (hessians.length) hessians[row] = weight * hessian;
  }
}

// Adds to `found`: the largest size, the sum of the biased exponents, and how many values are not zero.
KERNEL survey(Slice<const double> values, Slice<u64> found) {
  u64 largest = 0, exponents = 0, nonzero = 0;
  FOR_EACH(row, values.length) {
    u64 key = __double_as_longlong(values[row]) & 0x7fffffffffffffff;
    largest = Greatest()(largest, key), exponents += key >> 52, nonzero += key != 0;
  }
  largest = over_warp(largest, Greatest()), exponents = over_warp(exponents, Sum()), nonzero = over_warp(nonzero, Sum());
  if (threadIdx.x % WARP == 0) atomicMax(&found[0], largest), atomicAdd(&found[1], exponents), atomicAdd(&found[2], nonzero);
}

KERNEL draw_bag(u64 stream, u64 first_row, u64 threshold, Slice<u64> bag) {
  FOR_EACH(word, bag.length) {
    u64 bits = 0;
    for (u64 bit = 0; bit < 64; bit++) bits |= (u64)(mix(stream, first_row + 64 * word + bit) <= threshold) << bit;
    bag[word] = bits;
  }
}

// Cells are laid out as `Packing` says. `hessians` and `counts` may be empty.
KERNEL pack(u64 lanes, u64 count_bits, double gradient_scale, double hessian_scale, Slice<const double> gradients,
            Slice<const double> hessians, Slice<const u16> counts, Slice<const u64> bag, Slice<u64> cells) {
  FOR_EACH(row, gradients.length) {
    u64 gradient = nearest(gradients[row] * gradient_scale), count = counts.length ? counts[row] : 1;
    u64 hessian = hessians.length ? nearest(hessians[row] * hessian_scale) : 0, kept = -(bag[row / 64] >> row % 64 & 1);
    cells[row * lanes] = kept & (lanes == 1 ? (gradient << count_bits) + 1 : gradient);
    if (lanes > 1) cells[row * lanes + 1] = kept & (lanes == 2 ? (hessian << count_bits) + count : hessian);
    if (lanes > 2) cells[row * lanes + 2] = kept & count;
  }
}

KERNEL start_tree(Slice<u32> order, Slice<Segment> segments) {
  FOR_EACH(at, order.length / 2) order[at] = at;
  FOR_EACH(node, segments.length) segments[node] = {0, node ? 0 : (u32)(order.length / 2), 0, 0};
}

// Gives the rows of `node` that pass to the empty node `sides`, and the others to the next.
// A code passes if its bit in `among` is set, or if that is empty, if it lies from `low` to `high`.
KERNEL divide_rows(u64 node, u64 sides, u64 feature, u64 low, u64 high, Slice<const u64> among, Slice<const u8> codes,
                   Slice<const Column> columns, Slice<Segment> segments, Slice<u32> order) {
  __shared__ u32 own[2], before[2];
  Segment whole = segments[node];
  Column column = columns[feature];
  u64 from = whole.start(order.length), to = (1 - whole.half) * (order.length / 2) + whole.place();
  if (blockIdx.x == 0 && threadIdx.x < 2) {
    Segment &side = segments[sides + threadIdx.x];
    side.anchor = whole.place() + threadIdx.x * whole.rows, side.is_backwards = threadIdx.x, side.half = 1 - whole.half;
  }
  for (u64 first = (u64)blockIdx.x * THREADS; first < whole.rows; first += (u64)gridDim.x * THREADS) {
    if (threadIdx.x < 2) own[threadIdx.x] = 0;
    __syncthreads();
    bool has_row = first + threadIdx.x < whole.rows;
    u32 row = 0, side = 0, place = 0;
    if (has_row) {
      row = order[from + first + threadIdx.x];
      u32 code = code_of(codes, column, row);
      side = among.length ? !(among[code / 64] >> code % 64 & 1) : code < low || code > high;
      place = atomicAdd(&own[side], 1u);
    }
    __syncthreads();
    if (threadIdx.x < 2) before[threadIdx.x] = atomicAdd(&segments[sides + threadIdx.x].rows, own[threadIdx.x]);
    __syncthreads();
    if (has_row) order[to + (side ? whole.rows - 1 - (before[1] + place) : before[0] + place)] = row;
  }
}

// Adds the cells of `node` to `histogram`. A block takes one window. Neighbouring threads take one row's features,
// so they read neighbouring codes, and do not contend for a bin.
KERNEL sum_by_bin(u64 node, u64 lanes, Slice<const Window> windows, Slice<const Slot> slots, Slice<const u8> codes,
                  Slice<const Column> columns, Slice<const Segment> segments, Slice<const u32> order, Slice<const u64> cells,
                  Slice<u64> histogram) {
  // Shared memory adds 32 bits in one step, and 64 only in a loop. So values are kept in halves, with a carry.
  __shared__ u32 tally[2 * TALLY_VALUES];
  Segment segment = segments[node];
  Window window = windows[blockIdx.x];
  // A block that has few rows would spend its time on clearing and adding its tally.
  u64 rows = segment.rows, start = segment.start(order.length), blocks = least((u64)gridDim.y, (rows + 1023) / 1024);
  if (blockIdx.y >= blocks) return;
  for (u32 at = threadIdx.x; at < 2 * lanes * window.bins; at += THREADS) tally[at] = 0;
  __syncthreads();

  u32 rows_at_once = THREADS / window.slots, own_row = threadIdx.x / window.slots;
  Slot slot = slots[window.first_slot + threadIdx.x % window.slots];
  Column column = columns[slot.feature];
  u64 first = own_row < rows_at_once ? blockIdx.y * rows_at_once + own_row : rows;
  for (u64 at = first; at < rows; at += blocks * rows_at_once) {
    u32 row = order[start + at], bin = slot.first_bin + code_of(codes, column, row) - window.first_bin;
    if (bin >= window.bins) continue;
    for (u32 lane = 0; lane < lanes; lane++) {
      u64 value = cells[row * lanes + lane];
      u32 place = 2 * (bin * lanes + lane), low = value;
      u32 high = (u32)(value >> 32) + (atomicAdd(&tally[place], low) > ~low);
      if (high) atomicAdd(&tally[place + 1], high);
    }
  }
  __syncthreads();
  for (u32 at = threadIdx.x; at < lanes * window.bins; at += THREADS) {
    u64 value = (u64)tally[2 * at + 1] << 32 | tally[2 * at];
    if (value) atomicAdd(&histogram[window.first_bin * lanes + at], value);
  }
}

// The rows of the group that the block's x names, which the blocks along y share.
#define FOR_EACH_IN_GROUP(at)                                                   \
  Segment segment = segments[groups[blockIdx.x].node];                          \
  u64 start = segment.start(order.length), end = start + segment.rows;          \
  for (u64 at = start + (u64)blockIdx.y * THREADS + threadIdx.x; at < end; at += (u64)gridDim.y * THREADS)

KERNEL label_rows(Slice<const Group> groups, Slice<const Segment> segments, Slice<const u32> order, Slice<u16> labels) {
  FOR_EACH_IN_GROUP(at) labels[order[at]] = groups[blockIdx.x].leaf;
}

// Adds to each leaf's gradient², hessian² and their product, each as four sums of 32 bits of the 128.
KERNEL sum_squares(u64 lanes, u64 count_bits, u64 has_hessians, Slice<const Group> groups, Slice<const Segment> segments,
                   Slice<const u32> order, Slice<const i64> cells, Slice<u64> limbs) {
  u64 sums[3][4] = {};
  u32 products = has_hessians ? 3 : 1;
  FOR_EACH_IN_GROUP(at) {
    u64 cell = order[at] * lanes;
    i64 gradient = cells[cell] >> (lanes == 1 ? count_bits : 0);
    i64 hessian = has_hessians ? cells[cell + 1] >> (lanes == 2 ? count_bits : 0) : 0;
    for (u32 product = 0; product < 3; product++) {
      i64 one = product == 1 ? hessian : gradient, other = product == 0 ? gradient : hessian;
      u64 low = (u64)one * (u64)other, high = __mul64hi(one, other);
      sums[product][0] += (u32)low, sums[product][1] += low >> 32, sums[product][2] += (u32)high, sums[product][3] += high >> 32;
    }
  }
  for (u32 limb = 0; limb < 12; limb++) {
    if (limb / 4 >= products) continue;
    u64 sum = over_warp(sums[limb / 4][limb % 4], Sum());
    if (threadIdx.x % WARP == 0 && sum) atomicAdd(&limbs[12 * groups[blockIdx.x].leaf + limb], sum);
  }
}

KERNEL add_steps(Slice<const double> steps, Slice<const u16> labels, Slice<double> predictions) {
  FOR_EACH(row, labels.length) predictions[row] += steps[labels[row]];
}

KERNEL add_shifts(u64 lanes, Slice<const i64> shifts, Slice<const u16> labels, Slice<i64> cells) {
  FOR_EACH(row, labels.length) cells[row * lanes] += shifts[labels[row]];
}
