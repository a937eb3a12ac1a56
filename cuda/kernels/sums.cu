// The last pass of sums.cuh.
#include "sums.cuh"

template <class T> DEVICE void finish_sums(const Sums<T>& s, i64 cells) {
  FOR_EACH(cell, cells) {
    if (s.exponents[cell] == 0) continue;
    double total = 0;
#pragma unroll
    for (int w = s.WORDS - 1; w >= 0; w--) total = (double)(i64)s.words[cell * s.WORDS + w] + ldexp(total, -(int)s.bits);
    if (isfinite(s.dst[cell])) s.dst[cell] += ldexp(total, s.unit(cell));
  }
}
FLOAT_KERNELS(finish_sums)
