// Activations, arithmetic, sums and dropout.
#include "activation.cuh"
#include "dropout.cuh"
#include "function.cuh"

// Activations have kernels of their own, which need half the registers of map.
template <class T> DEVICE void activate(T* y, const T* x, i64 n, i64 fn) {
  generate(y, n, [=](i64 i) { return activation(fn, x[i]); });
}
FLOAT_KERNELS(activate)

template <class T> DEVICE void activate_grad(T* dx, const T* dy, const T* y, i64 n, i64 fn) {
  generate(dx, n, [=](i64 i) { return activation_grad(fn, dy[i], y[i]); });
}
FLOAT_KERNELS(activate_grad)

template <class T> DEVICE void binary(T* dst, const T* a, const T* b, i64 n, i64 fn, const Strided& space) {
  generate(dst, n, [&](i64 i) {
    i64 in_a, in_b;
    space.locate(i, in_a, in_b);
    return operate(fn, a[in_a], b[in_b]);
  });
}
FLOAT_KERNELS(binary)

// sum sets dst [outer, gridDim.y, inner] to the divided sums of gridDim.y interleaved parts of the middle
// axis of x [outer, len, inner]. `lanes` threads, a power of two, share each output. They are
// neighbours if inner is 1, and otherwise the outputs are, so that a warp reads consecutive memory.
template <class T> DEVICE void sum(T* dst, const T* x, i64 outer, i64 len, i64 inner, i64 lanes, double divisor) {
  __shared__ double partial[BLOCK];
  const int outputs = BLOCK / lanes, lane_stride = inner == 1 ? 1 : outputs;
  const int lane = inner == 1 ? threadIdx.x % lanes : threadIdx.x / outputs;
  const int output = inner == 1 ? threadIdx.x / lanes : threadIdx.x % outputs;
  for (i64 first = (i64)blockIdx.x * outputs; first < outer * inner; first += (i64)gridDim.x * outputs) {
    const i64 o = (first + output) / inner, i = (first + output) % inner;
    double total = 0;
    if (o < outer) {
      const T* column = x + o * len * inner + i;
      const i64 step = lanes * gridDim.y;
      i64 l = blockIdx.y * lanes + lane;
      for (; l + 3 * step < len; l += 4 * step)
        total += (column[l * inner] + column[(l + step) * inner]) + (column[(l + 2 * step) * inner] + column[(l + 3 * step) * inner]);
      for (; l < len; l += step) total += column[l * inner];
    }
    for (int half = lanes / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) partial[threadIdx.x] = total;
      __syncthreads();
      if (lane < half) total += partial[threadIdx.x + half * lane_stride];
    }
    if (lane == 0 && o < outer) dst[(o * gridDim.y + blockIdx.y) * inner + i] = divisor == 1 ? total : total / divisor;
    if (lanes > 1) __syncthreads();
  }
}
FLOAT_KERNELS(sum)

template <class T> DEVICE void dropout(T* y, const T* x, i64 n, const u64* key, u64 salt, u64 threshold, double scale) {
  const u64 seed = dropout_seed(key, salt);
  generate(y, n, [=](i64 i) {
    const bool keeps = dropout_keeps(seed, i, threshold);
    return x[i] * (keeps ? (T)scale : 0);
  });
}
FLOAT_KERNELS(dropout)
