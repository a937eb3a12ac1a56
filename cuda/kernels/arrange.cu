// Bands of matrices, positions of tuples, products, sums of squares, and the check of logits.
#include "index.cuh"

template <class T> DEVICE void keep_band(T* dst, const T* src, i64 n, i64 rows, i64 columns, i64 low, i64 high) {
  FOR_EACH(i, n) {
    const i64 diagonal = i % columns - i / columns % rows;
    dst[i] = diagonal >= low && diagonal <= high ? src[i] : T{};
  }
}
WORD_KERNELS(keep_band)

struct Lengths { i64 of[MAX_RANK]; };

// ravel_tuples takes 0 for an index that it reports, so that later launches stay in bounds.
DEVICE void ravel_tuples(i64* dst, const Indices& index, i64 n, i64 rank, const Lengths& lengths) {
  FOR_EACH(i, n) {
    i64 at = 0;
    for (i64 axis = 0; axis < rank; axis++) {
      at = at * lengths.of[axis] + at_least(index.checked(i * rank + axis, lengths.of[axis]), 0ll);
    }
    dst[i] = at;
  }
}
KERNEL(ravel, BLOCK, ravel_tuples)

// partial_products sets dst [outer, parts, inner] to the products of every parts-th row of x [outer, length, inner].
template <class T> DEVICE void partial_products(T* dst, const T* x, i64 n, i64 length, i64 inner, i64 parts) {
  FOR_EACH(i, n) {
    const i64 step = parts * inner;
    const T* rows = x + i / step * length * inner;
    T product = 1;
    for (i64 at = i % step; at < length * inner; at += step) product *= rows[at];
    dst[i] = product;
  }
}
FLOAT_KERNELS(partial_products)

template <class T> DEVICE void row_squares(T* dst, const T* x, i64 rows, i64 length) {
  FOR_EACH_ROW(r, rows) {
    Total<T> total;
    FOR_EACH_COLUMN(c, length) total += x[r * length + c] * x[r * length + c];
    const T sum = row_sum(total.value());
    if (threadIdx.x == 0) dst[r] = sum;
  }
}
FLOAT_KERNELS(row_squares)

// copy_peaks reports a kernel.LogitsError as a fault with the given limit.
template <class T> DEVICE void copy_peaks(T* dst, const T* src, i64 n, Status* status, i64 limit) {
  FOR_EACH(i, n) {
    const union { double value; i64 bits; } peak = {src[i]};
    if (peak.value - peak.value != 0) report_fault(status, (u64)src, peak.bits, i, limit);
    dst[i] = src[i];
  }
}
FLOAT_KERNELS(copy_peaks)
