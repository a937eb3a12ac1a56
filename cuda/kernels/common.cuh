// What every kernel family shares: how a function becomes a kernel, loops, and reductions.
#pragma once

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;
typedef unsigned short u16;
typedef unsigned char u8;
struct alignas(16) u128 { u64 low, high; };

#define DEVICE __device__ __forceinline__

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr int BLOCK = 256;  // threads in a block, unless a launch says otherwise
constexpr int MAX_RANK = 8;

// Arguments lays out a function's parameters as the 8-byte words that the host packs.
template <class T> struct Stored {
  static_assert(alignof(T) == 8, "a parameter is a pointer, i64, u64, double, or a struct of those");
  typedef T type;
};
template <class T> struct Stored<const T&> : Stored<T> {};
template <class Function> struct Arguments;
template <class First, class... Rest> struct Arguments<void(First, Rest...)> {
  typename Stored<First>::type first;
  Arguments<void(Rest...)> rest;
  template <auto function, class... Earlier> DEVICE void call(const Earlier&... earlier) const {
    rest.template call<function>(earlier..., first);
  }
};
template <class Last> struct Arguments<void(Last)> {
  typename Stored<Last>::type last;
  template <auto function, class... Earlier> DEVICE void call(const Earlier&... earlier) const { function(earlier..., last); }
};

// KERNEL exports a device function under a name, for blocks of at most `threads` threads.
// The stand-in driver has its own definitions of these three.
#ifndef KERNEL
#define KERNEL(name, threads, ...)                                                  \
  extern "C" __global__ void __launch_bounds__(threads)                             \
      name(const __grid_constant__ Arguments<decltype(__VA_ARGS__)> arguments) {    \
    arguments.call<__VA_ARGS__>();                                                  \
  }

// dynamic_shared returns the shared memory that the launch asked for.
template <class T> DEVICE T* dynamic_shared() {
  extern __shared__ u128 dynamic_shared_memory[];
  return (T*)dynamic_shared_memory;
}

// await_other_blocks is the body of a loop that polls for them, in a launch whose blocks run together.
DEVICE void await_other_blocks() {}
#endif

#define FLOAT_KERNELS(function)                    \
  KERNEL(function##_float32, BLOCK, function<float>) \
  KERNEL(function##_float64, BLOCK, function<double>)

// WORD_KERNELS is for functions that only move elements, whatever their type.
#define WORD_KERNELS(function)                  \
  KERNEL(function##_uint8, BLOCK, function<u8>)   \
  KERNEL(function##_uint16, BLOCK, function<u16>) \
  KERNEL(function##_uint32, BLOCK, function<u32>) \
  KERNEL(function##_uint64, BLOCK, function<u64>) \
  KERNEL(function##_complex128, BLOCK, function<u128>)

DEVICE i64 grid_thread() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE i64 grid_threads() { return (i64)gridDim.x * blockDim.x; }

// FOR_EACH spreads i over [0, n), for a launch on queue.flat.
#define FOR_EACH(i, n) for (i64 i = grid_thread(), i##_end = (n); i < i##_end; i += grid_threads())

// FOR_EACH_ROW gives each r in [0, rows) to the blockDim.x threads of one threadIdx.y, for a launch on queue.rows.
#define FOR_EACH_ROW(r, rows) \
  for (i64 r = (i64)blockIdx.x * blockDim.y + threadIdx.y; r < (rows); r += (i64)gridDim.x * blockDim.y)

// FOR_EACH_COLUMN spreads c over [0, width) among the threads of a row.
#define FOR_EACH_COLUMN(c, width) for (i64 c = threadIdx.x; c < (width); c += blockDim.x)

// generate sets dst[i] = value(i) for a launch on queue.flat. It reads several elements
// before it writes any, which hides latency even where dst may be an input.
template <class T, class Value> DEVICE void generate(T* dst, i64 n, Value value) {
  constexpr int AT_ONCE = 4;
  const i64 stride = grid_threads();
  i64 i = grid_thread();
  for (; i + (AT_ONCE - 1) * stride < n; i += AT_ONCE * stride) {
    T values[AT_ONCE];
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) values[j] = value(i + j * stride);
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) dst[i + j * stride] = values[j];
  }
#pragma unroll 1
  for (; i < n; i += stride) dst[i] = value(i);
}

template <class T> DEVICE T from_lane_xor(T value, int mask) {
  union { T value; u32 words[sizeof(T) / 4]; } bits = {value};
#pragma unroll
  for (u32& word : bits.words) word = __shfl_xor_sync(ALL_LANES, word, mask);
  return bits.value;
}

// warp_reduce combines the values of each LANES lanes of a warp, with a commutative function, and gives all the result.
template <int LANES = WARP, class T, class Combine> DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int mask = LANES / 2; mask > 0; mask /= 2) value = combine(value, from_lane_xor(value, mask));
  return value;
}

// row_reduce does the same over the threads of a row, which is one warp or the whole block.
template <class T, class Combine> DEVICE T row_reduce(T value, Combine combine) {
  value = warp_reduce(value, combine);
  if (blockDim.x == WARP) return value;
  __shared__ T of_warp[WARP];
  __syncthreads();
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = of_warp[0];
  for (u32 w = 1; w < blockDim.x / WARP; w++) value = combine(value, of_warp[w]);
  return value;
}

template <class T> DEVICE T row_sum(T value) {
  return row_reduce(value, [](T a, T b) { return a + b; });
}

// Total is a thread's sum of any number of terms. Few of its additions are in double, which may be slow.
template <class T> struct Total {
  T recent = 0;
  double earlier = 0;
  u32 count = 0;

  DEVICE void operator+=(T term) {
    recent += term;
    if (++count % 64 == 0) earlier += recent, recent = 0;
  }
  DEVICE T value() const { return count < 64 ? recent : (T)(earlier + recent); }
};

// larger is a maximum through which NaN propagates.
template <class T> DEVICE T larger(T a, T b) { return a > b || a != a ? a : b; }

// at_least and at_most bound x, and keep it if it is NaN.
template <class T> DEVICE T at_least(T x, T bound) { return x < bound ? bound : x; }
template <class T> DEVICE T at_most(T x, T bound) { return x > bound ? bound : x; }

template <class T> DEVICE T minus_infinity() { return (T)__int_as_float(0xff800000); }

// Pattern is the bits of one element of any type, from the host's `patternOf`.
struct Pattern {
  u64 low, high;
  template <class T> DEVICE T as() const {
    if constexpr (sizeof(T) == 16) return {low, high};
    else return (T)low;
  }
};

// Strided is an index space with two sets of strides, from the host's `strided`.
struct Strided {
  i64 rank, shape[MAX_RANK], first[MAX_RANK], second[MAX_RANK];

  // locate gives the two offsets of the i-th index in row-major order.
  DEVICE void locate(i64 i, i64& a, i64& b) const {
    a = b = 0;
#pragma unroll 1
    for (int axis = rank - 1; axis > 0; axis--) {
      const i64 outer = i / shape[axis], at = i - outer * shape[axis];
      a += at * first[axis];
      b += at * second[axis];
      i = outer;
    }
    a += i * first[0];
    b += i * second[0];
  }
};
