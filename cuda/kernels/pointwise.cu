// Element-wise functions, comparisons, maxima, softmax and bags of rows.
#include "function.cuh"
#include "index.cuh"

template <class T> DEVICE void map(T* y, const T* x, i64 n, const Formula& f) {
  with_function<T>(f, [=](auto value) { generate(y, n, [=](i64 i) { return value(x[i]); }); });
}
FLOAT_KERNELS(map)

template <class T> DEVICE void map_grad(T* dx, const T* dy, const T* at, i64 n, const Formula& f) {
  with_gradient<T>(f, [=](auto gradient) { generate(dx, n, [=](i64 i) { return gradient(dy[i], at[i]); }); });
}
FLOAT_KERNELS(map_grad)

template <class T> DEVICE void compare(T* dst, const T* a, const T* b, i64 n, i64 relation) {
  generate(dst, n, [=](i64 i) -> T { return holds(relation, a[i], b[i]); });
}
FLOAT_KERNELS(compare)

template <class T> DEVICE void where(T* dst, const T* condition, const T* yes, const T* no, i64 n) {
  generate(dst, n, [=](i64 i) { return condition[i] != 0 ? yes[i] : no[i]; });
}
FLOAT_KERNELS(where)

// partial_max sets dst [outer, parts, inner] to the maxima of interleaved parts of the middle axis of x [outer, len, inner].
template <class T> DEVICE void partial_max(T* __restrict__ dst, const T* __restrict__ x, i64 outer, i64 len, i64 inner, i64 parts) {
  FOR_EACH(i, outer * parts * inner) {
    const i64 step = parts * inner;
    const T* slab = x + i / step * len * inner;
    T best = minus_infinity<T>();
#pragma unroll 4
    for (i64 at = i % step; at < len * inner; at += step) best = larger(best, slab[at]);
    dst[i] = best;
  }
}
FLOAT_KERNELS(partial_max)

// Line is one softmax of an array [outer, width, inner], as a thread sees it. The threads of a row share
// it if inner is 1. Otherwise each thread has its own, so that a warp still reads consecutive memory.
struct Line {
  i64 first, step, end;
  bool shared;

  template <class T, class Combine> DEVICE T reduce(T value, Combine combine) const { return shared ? row_reduce(value, combine) : value; }
  template <class T> DEVICE T sum(T value) const { return shared ? row_sum(value) : value; }
};
#define ALONG(i, line) for (i64 i = line.first; i < line.end; i += line.step)

template <class F> DEVICE void for_each_line(i64 lines, i64 width, i64 inner, F f) {
  if (inner == 1) {
    FOR_EACH_ROW(r, lines) f(Line{r * width + threadIdx.x, blockDim.x, (r + 1) * width, true});
  } else {
    FOR_EACH(i, lines) f(Line{i / inner * width * inner + i % inner, inner, (i / inner + 1) * width * inner, false});
  }
}

template <class T> DEVICE void softmax(T* y, const T* x, i64 lines, i64 width, i64 inner, i64 logarithm) {
  for_each_line(lines, width, inner, [=](const Line& line) {
    T peak = minus_infinity<T>();
    Total<T> powers;
#pragma unroll 4
    ALONG(i, line) peak = larger(peak, x[i]);
    peak = line.reduce(peak, [](T a, T b) { return larger(a, b); });
#pragma unroll 4
    ALONG(i, line) powers += exp(x[i] - peak);
    const T total = line.sum(powers.value()), log_total = log(total), share = 1 / total;
    ALONG(i, line) y[i] = logarithm ? x[i] - peak - log_total : exp(x[i] - peak) * share;
  });
}
FLOAT_KERNELS(softmax)

template <class T> DEVICE void softmax_grad(T* dx, const T* dy, const T* y, i64 lines, i64 width, i64 inner, i64 logarithm) {
  for_each_line(lines, width, inner, [=](const Line& line) {
    Total<T> terms;
#pragma unroll 4
    ALONG(i, line) terms += logarithm ? dy[i] : dy[i] * y[i];
    const T total = line.sum(terms.value());
    ALONG(i, line) dx[i] = logarithm ? dy[i] - exp(y[i]) * total : y[i] * (dy[i] - total);
  });
}
FLOAT_KERNELS(softmax_grad)

template <class T>
DEVICE void mix_rows(T* __restrict__ dst, const T* __restrict__ table, const Indices& index, const T* __restrict__ shares,
                     i64 n, i64 rows, i64 bag, i64 width) {
  FOR_EACH(i, n) {
    const i64 first = i / width * bag, column = i % width;
    T total = 0;
    for (i64 at = first; at < first + bag; at++) {
      const i64 row = index.checked(at, rows);
      if (row >= 0 && shares[at] != 0) total += shares[at] * table[row * width + column];
    }
    dst[i] = total;
  }
}
FLOAT_KERNELS(mix_rows)
