// Random numbers. This follows kernel.UniformAt bit for bit.
#include "dropout.cuh"

template <class T> DEVICE void uniform(T* y, i64 n, const u64* key, u64 salt) {
  const u64 seed = dropout_seed(key, salt);
  generate(y, n, [=](i64 i) {
    const u64 bits = mix64(seed + (u64)i * 0x9e3779b97f4a7c15ull);
    return sizeof(T) == 4 ? (T)(u32)(bits >> 40 | 1) / (T)(1 << 24) : (T)(bits >> 11 | 1) / (T)(1ull << 53);
  });
}
FLOAT_KERNELS(uniform)
