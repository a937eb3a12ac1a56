// Running sums and products, sorting and reversing.
#include "key.cuh"

// Recurrence is the lines of a kernel.Cumulate. C is the type of the running values.
template <class T, class C> struct Recurrence {
  T* y;
  const T *factor, *term;
  i64 length, inner, reverse;

  DEVICE i64 place(i64 line, i64 i) const {
    return (line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner;
  }
  DEVICE i64 step() const { return reverse ? -inner : inner; }
  DEVICE C first(i64 at) const { return term ? term[at] : factor[at]; }
  DEVICE C next(C running, i64 at) const {
    if (factor) running *= (C)factor[at];
    return term ? running + (C)term[at] : running;
  }

  // across returns the running value after positions [from, to) of a line, given the one before them.
  DEVICE C across(i64 line, i64 from, i64 to, C running) const {
    for (i64 i = from, at = place(line, from); i < to; i++, at += step()) running = next(running, at);
    return running;
  }

  // write sets positions [from, to) of a line, given the running value before them if from is not 0.
  DEVICE void write(i64 line, i64 from, i64 to, C running) const {
    for (i64 i = from, at = place(line, from); i < to; i++, at += step()) {
      running = i == 0 ? first(at) : next(running, at);
      y[at] = running;
    }
  }
};

// cumulate_lines gives each line to a thread.
template <class T, class C> DEVICE void cumulate_lines(const Recurrence<T, C>& r, i64 lines) {
  FOR_EACH(line, lines) r.write(line, 0, r.length, 0);
}

// cumulate_blocks gives each line to a block. A thread finds the effect of its run, y → y·scale + offset,
// applies those of the runs before it, and then writes its own.
template <class T, class C> DEVICE void cumulate_blocks(const Recurrence<T, C>& r, i64 lines) {
  __shared__ C scales[BLOCK], offsets[BLOCK];
  const i64 run = (r.length + BLOCK - 1) / BLOCK, from = threadIdx.x * run, to = at_most(from + run, r.length);
  for (i64 line = blockIdx.x; line < lines; line += gridDim.x) {
    C scale = 1, offset = 0;
    for (i64 i = from, at = r.place(line, from); i < to; i++, at += r.step()) {
      if (r.factor) scale *= (C)r.factor[at];
      if (r.term) offset = i == from ? r.first(at) : r.next(offset, at);
    }
    scales[threadIdx.x] = scale, offsets[threadIdx.x] = offset;
    __syncthreads();
    C running = r.term ? offsets[0] : scales[0];
    for (u32 t = 1; t < threadIdx.x; t++) {
      const C after = running * scales[t] + offsets[t];
      if (after == after || running != running) running = after;
      else running = r.across(line, t * run, at_most((t + 1) * run, r.length), running);  // a scale may have left the range
    }
    r.write(line, from, to, running);
    __syncthreads();
  }
}

#define CUMULATE_KERNELS(function)                              \
  KERNEL(function##_float32, BLOCK, function<float, double>)    \
  KERNEL(function##_float64, BLOCK, function<double, double>)   \
  KERNEL(function##_int64, BLOCK, function<u64, u64>)
CUMULATE_KERNELS(cumulate_lines)
CUMULATE_KERNELS(cumulate_blocks)

// sort_keys starts a sort, which then puts the lowest key first.
template <class T> DEVICE void sort_keys(u64* keys, i64* index, const T* x, i64 n, i64 length, i64 descending) {
  FOR_EACH(i, n) keys[i] = descending ? ~key_of(x[i]) : key_of(x[i]), index[i] = i % length;
}
FLOAT_KERNELS(sort_keys)
KERNEL(sort_keys_int64, BLOCK, sort_keys<i64>)
KERNEL(sort_keys_uint64, BLOCK, sort_keys<u64>)

// merge_runs merges the sorted runs of a given width in each row, in pairs. An element finds its place by
// counting those of the other run that go before it. Of equal keys, those of the left run do.
DEVICE void merge_runs(u64* merged_keys, i64* merged_index, const u64* keys, const i64* index,
                       i64 n, i64 length, i64 width) {
  FOR_EACH(i, n) {
    const i64 at = i % length, row = i - at, own = at / width * width, other = (at / width ^ 1) * width;
    const u64 key = keys[i];
    i64 low = 0, high = at_most(length - other, width);
    while (low < high) {
      const i64 middle = (low + high) / 2;
      const u64 rival = keys[row + other + middle];
      if (rival < key || (rival == key && other < own)) low = middle + 1;
      else high = middle;
    }
    const i64 to = row + at_most(own, other) + at - own + low;
    merged_keys[to] = key, merged_index[to] = index[i];
  }
}
KERNEL(sort_merge, BLOCK, merge_runs)

template <class T> DEVICE void flip_rows(T* __restrict__ dst, const T* __restrict__ src, i64 n, i64 length) {
  FOR_EACH(i, n) dst[i] = src[i + length - 1 - 2 * (i % length)];
}
WORD_KERNELS(flip_rows)
