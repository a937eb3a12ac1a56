// Kernels that move whole rows by index, and the two ends of one-hot encoding.
#include "activation.cuh"
#include "index.cuh"

DEVICE void check_range(Indices indices, i64 n, i64 limit) {
  FOR_EACH(i, n) indices.checked(i, limit);
}
KERNEL(check_indices, BLOCK, check_range)

// Picks pairs the elements of a table [outer, rows, width] with those of its picked rows [outer, n, width].
struct Picks {
  Indices indices;
  i64 outer, rows, n, width;

  DEVICE i64 size() const { return outer * n * width; }

  // in_table returns the table's element for the i-th picked one, or -1 if its index is bad.
  DEVICE i64 in_table(i64 i) const {
    const i64 pick = i / width, o = outer == 1 ? 0 : pick / n, row = indices.checked(pick - o * n, rows);
    return row < 0 ? -1 : (o * rows + row - pick) * width + i;
  }
};

template <class T> DEVICE void take_rows(T* dst, const T* src, const Picks& picks) {
  generate(dst, picks.size(), [&](i64 i) {
    const i64 from = picks.in_table(i);
    return from < 0 ? T{} : src[from];
  });
}
WORD_KERNELS(take_rows)

template <class T> DEVICE void take_rows_activate(T* dst, const T* src, const Picks& picks, const T* bias, i64 fn) {
  generate(dst, picks.size(), [&](i64 i) {
    const i64 from = picks.in_table(i);
    return from < 0 ? 0 : activation(fn, bias ? src[from] + bias[i % picks.width] : src[from]);
  });
}
FLOAT_KERNELS(take_rows_activate)

// put_rows takes zeros for a null src.
template <class T> DEVICE void put_rows(T* dst, const T* src, const Picks& picks) {
  FOR_EACH(i, picks.size()) {
    const i64 to = picks.in_table(i);
    if (to >= 0) dst[to] = src ? src[i] : 0;
  }
}
FLOAT_KERNELS(put_rows)

template <class T> DEVICE void add_rows_atomic(T* dst, const T* src, const Picks& picks) {
  FOR_EACH(i, picks.size()) {
    const i64 to = picks.in_table(i);
    if (to >= 0) atomicAdd(dst + to, src[i]);
  }
}
FLOAT_KERNELS(add_rows_atomic)

constexpr int MAX_ORDERED_PICKS = 8192;

// add_rows_ordered adds in the order of the indices, so its result is always the same. A block finds
// every pick of one row and sums them: block r owns row r if there are no more rows than picks, and
// otherwise the row that pick r is the first to name. With `clear`, the rows it owns start from zero.
// A launch takes `some` of the picks, from `first` on.
template <class T>
DEVICE void add_rows_ordered(T* __restrict__ dst, const T* __restrict__ src, const Picks& picks, i64 first, i64 some, i64 clear) {
  constexpr int AT_ONCE = 8;
  __shared__ u32 matches[MAX_ORDERED_PICKS / WARP];
  __shared__ u16 found[MAX_ORDERED_PICKS];
  const int n = some, words = (n + WARP - 1) / WARP, lane = threadIdx.x % WARP;
  const bool by_row = picks.rows <= n;
  const i64 row = by_row ? blockIdx.x : picks.indices.checked(first + blockIdx.x, picks.rows);
  if (row < 0) return;

  for (int p = threadIdx.x; p < words * WARP; p += BLOCK) {
    const u32 mask = __ballot_sync(ALL_LANES, p < n && picks.indices.checked(first + p, picks.rows) == row);
    if (lane == 0) matches[p / WARP] = mask;
  }
  __syncthreads();
  int count = 0, before = 0;  // picks of the row in all words, and in those before this thread's
  for (int w = 0; w < words; w++) {
    if (w == (int)threadIdx.x) before = count;
    count += __popc(matches[w]);
  }
  if ((int)threadIdx.x < words)
    for (u32 mask = matches[threadIdx.x]; mask; mask &= mask - 1) found[before++] = threadIdx.x * WARP + __ffs(mask) - 1;
  __syncthreads();
  if (!by_row && found[0] != blockIdx.x) return;

  for (i64 c = (i64)blockIdx.y * BLOCK + threadIdx.x; c < picks.outer * picks.width; c += (i64)gridDim.y * BLOCK) {
    const i64 o = c / picks.width, w = c - o * picks.width;
    const T* column = src + (o * picks.n + first) * picks.width + w;
    T* to = dst + (o * picks.rows + row) * picks.width + w;
    T total = clear ? 0 : *to;
    for (int f = 0; f < count; f += AT_ONCE) {
      T values[AT_ONCE];
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) values[j] = f + j < count ? column[found[f + j] * picks.width] : 0;
#pragma unroll
      for (T value : values) total += value;
    }
    *to = total;
  }
}
FLOAT_KERNELS(add_rows_ordered)

template <class T> DEVICE void expand(T* dst, Indices indices, i64 n, i64 classes, Pattern on, Pattern off) {
  generate(dst, n * classes, [&](i64 i) {
    const i64 row = i / classes;
    return (indices.checked(row, classes) == i - row * classes ? on : off).as<T>();
  });
}
WORD_KERNELS(expand)

template <class T> struct Candidate {
  T value;
  i64 position;
};

template <class T> DEVICE Candidate<T> better(Candidate<T> a, Candidate<T> b) {
  const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  if (a.value == b.value || (a_nan && b_nan)) return a.position < b.position ? a : b;
  return a_nan || a.value > b.value ? a : b;
}

template <class T> DEVICE void arg_max(Indices best, const T* __restrict__ x, i64 rows, i64 classes) {
  FOR_EACH_ROW(r, rows) {
    Candidate<T> mine = {minus_infinity<T>(), threadIdx.x};  // past the row, that loses every tie
#pragma unroll 4
    FOR_EACH_COLUMN(c, classes) {
      const T value = x[r * classes + c];
      if (!(value <= mine.value) && mine.value == mine.value) mine = {value, c};
    }
    mine = row_reduce(mine, [](Candidate<T> a, Candidate<T> b) { return better(a, b); });
    if (threadIdx.x == 0) best.set(r, mine.position);
  }
}
FLOAT_KERNELS(arg_max)
