// What attention does to each step beforehand: rotary positions, and the copy into a cache.
#include "common.cuh"

// Rotation is kernel.Rotate.
template <class T> struct Rotation {
  T* dst;
  const T *src, *cos, *sin;
  i64 width, heads, depth, pairs, interleaved, back;
};

// The thread of a pair's first element writes both.
template <class T> DEVICE void rotate_pairs(const Rotation<T>& r, i64 n, i64 table_rows) {
  FOR_EACH(i, n) {
    const i64 column = i % r.width, d = column % r.depth;
    if (column >= r.heads * r.depth || d >= 2 * r.pairs) {
      r.dst[i] = r.src[i];
    } else if (r.interleaved ? d % 2 == 0 : d < r.pairs) {
      const i64 other = i + (r.interleaved ? 1 : r.pairs), at = i / r.width % table_rows * r.pairs + (r.interleaved ? d / 2 : d);
      const T a = r.src[i], b = r.src[other], c = r.cos[at], s = r.back ? -r.sin[at] : r.sin[at];
      r.dst[i] = a * c - b * s, r.dst[other] = b * c + a * s;
    }
  }
}
FLOAT_KERNELS(rotate_pairs)

// Appending is kernel.Append.
template <class T> struct Appending {
  T* cache;
  const T* src;
  const int *offsets, *counts;
  int* ends;
  i64 batch, steps, heads, depth, first;
};

template <class T> DEVICE void append_steps(const Appending<T>& a, i64 capacity, i64 src_width) {
  const i64 width = a.heads * a.depth;
  FOR_EACH(i, a.batch * a.steps * width) {
    const i64 row = i / width, column = i % width, b = row / a.steps, step = row % a.steps;
    const i64 count = a.counts ? a.counts[b] : a.steps;
    if (step == 0 && column == 0) a.ends[b] = a.offsets[b] + count;
    if (step >= count) continue;
    const i64 slot = (b * a.heads + column / a.depth) * capacity + a.offsets[b] + step;
    a.cache[slot * a.depth + column % a.depth] = a.src[row * src_width + a.first + column];
  }
}
FLOAT_KERNELS(append_steps)
