// The Extra rows of the table of element-wise functions. Their code is long, so no loop is unrolled.
#include "function.cuh"

template <class T> DEVICE void extra_map(T* y, const T* x, i64 n, const Formula& f) {
  with_extra_function<T>(f, [=](auto value) {
#pragma unroll 1
    FOR_EACH(i, n) y[i] = value(x[i]);
  });
}
FLOAT_KERNELS(extra_map)

template <class T> DEVICE void extra_map_grad(T* dx, const T* dy, const T* at, i64 n, const Formula& f) {
  with_extra_gradient<T>(f, [=](auto gradient) {
#pragma unroll 1
    FOR_EACH(i, n) dx[i] = gradient(dy[i], at[i]);
  });
}
FLOAT_KERNELS(extra_map_grad)

template <class T> DEVICE void extra_binary(T* dst, const T* a, const T* b, i64 n, i64 fn, const Strided& space) {
#pragma unroll 1
  FOR_EACH(i, n) {
    i64 in_a, in_b;
    space.locate(i, in_a, in_b);
    dst[i] = extra_operate(fn, a[in_a], b[in_b]);
  }
}
FLOAT_KERNELS(extra_binary)
