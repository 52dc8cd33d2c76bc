// What every source of kernels starts with. NVRTC has no standard headers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr u32 THREADS = 256, WARP = 32, WARPS = THREADS / WARP, ALL_LANES = 0xffffffff;

// The emulator checks every index.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define INLINE static __device__ __forceinline__

template <class T> struct Slice {
  T *values;
  u64 length;

  __device__ __forceinline__ T &operator[](u64 index) const {
    CHECK_INDEX(index, length);
    return values[index];
  }
};

// The grid strides over the numbers below `count`.
#define FOR_EACH(index, count) \
  for (u64 index = (u64)blockIdx.x * THREADS + threadIdx.x; index < (count); index += (u64)gridDim.x * THREADS)

template <class T> INLINE T least(T one, T other) { return other < one ? other : one; }

struct Sum {
  template <class T> __device__ T operator()(T one, T other) const { return one + other; }
};

struct Greatest {
  template <class T> __device__ T operator()(T one, T other) const { return other > one ? other : one; }
};

// Combines the values of a warp in a fixed order. All its lanes call it, and get the result.
template <class T, class Way> INLINE T over_warp(T value, Way way) {
  for (u32 distance = WARP / 2; distance > 0; distance /= 2) value = way(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

// The same for a block. `room` is shared memory for a value of each warp.
template <class T, class Way> INLINE T over_block(T value, Way way, T (&room)[WARPS]) {
  value = over_warp(value, way);
  if (threadIdx.x % WARP == 0) room[threadIdx.x / WARP] = value;
  __syncthreads();
  value = room[0];
  for (u32 warp = 1; warp < WARPS; warp++) value = way(value, room[warp]);
  __syncthreads();
  return value;
}

// The finaliser of SplitMix64, by which both trainers make their random choices.
INLINE u64 mix(u64 key, u64 value) {
  u64 bits = key + (value + 1) * 0x9e3779b97f4a7c15ull;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
  return bits ^ (bits >> 31);
}
