// The part of CUDA C++ that our kernels use, for the host's compiler.
#pragma once
#include <math.h>
#include <string.h>

#include "emulator.h"

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define threadIdx emulator::thread_index
#define blockIdx emulator::block_index
#define blockDim emulator::block_size
#define gridDim emulator::grid_size

#define KERNEL(name, threads, ...)                                                                         \
  const emulator::Kernel name##_kernel(#name, threads, sizeof(Arguments<decltype(__VA_ARGS__)>), [](const void* p) { \
    static_cast<const Arguments<decltype(__VA_ARGS__)>*>(p)->call<__VA_ARGS__>();                          \
  });

template <class T> T* dynamic_shared() { return static_cast<T*>(emulator::dynamic_shared_memory); }

inline void await_other_blocks() { emulator::wait_for_grid(); }

template <class To, class From> To same_bits(From from) {
  To to{};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T __ldg(const T* p) { return *p; }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline int __float_as_int(float x) { return same_bits<int>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

inline void __syncthreads() { emulator::wait_for_block(); }
inline void __syncwarp() { emulator::exchange(0); }
inline void __threadfence() {}
inline void __threadfence_system() {}

// Shuffles and votes are over the whole warp, whatever the mask.
template <class T> T __shfl_sync(unsigned, T value, int lane) {
  return same_bits<T>(emulator::exchange(same_bits<uint64_t>(value))[lane % 32]);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) { return __shfl_sync(mask, value, emulator::lane() ^ bits); }
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned by) {
  return __shfl_sync(mask, value, emulator::lane() + (emulator::lane() + by < 32 ? by : 0));
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* votes = emulator::exchange(vote);
  unsigned mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= unsigned{votes[lane] == 1} << lane;
  return mask;
}

// mma_tf32 is mma.m16n8k8 as the PTX manual lays it out. It reads only the 19 bits of a TF32.
inline void mma_tf32(float& c0, float& c1, float& c2, float& c3, const float (&a)[4], float b0, float b1) {
  struct Pair { float first, second; } fragments[3][32];
  const Pair own[] = {{a[0], a[1]}, {a[2], a[3]}, {b0, b1}};
  for (int i = 0; i < 3; i++)
    memcpy(fragments[i], emulator::exchange(same_bits<uint64_t>(own[i]) & 0xffffe000ffffe000), sizeof fragments[i]);
  float* const c[] = {&c0, &c1, &c2, &c3};
  for (unsigned i = 0; i < 4; i++) {
    const unsigned row = emulator::lane() / 4 + i / 2 * 8, column = emulator::lane() % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 8; k++) {
      const Pair of_a = fragments[k / 4][row % 8 * 4 + k % 4], of_b = fragments[2][column * 4 + k % 4];
      *c[i] += (row < 8 ? of_a.first : of_a.second) * (k < 4 ? of_b.first : of_b.second);
    }
  }
}

// dot_bytes is dp4a.u32.s32.
inline int dot_bytes(unsigned x, unsigned w, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum = unsigned(sum) + uint8_t(x >> shift) * int8_t(w >> shift);
  return sum;
}

// Threads give way only at barriers and shuffles, so everything is atomic.
template <class T> T atomicExch(T* p, T value) {
  const T old = *p;
  *p = value;
  return old;
}
template <class T> T atomicAdd(T* p, T value) { return atomicExch<T>(p, *p + value); }
template <class T> T atomicMin(T* p, T value) { return atomicExch(p, min(*p, value)); }
template <class T> T atomicMax(T* p, T value) { return atomicExch(p, max(*p, value)); }
template <class T> T atomicCAS(T* p, T expected, T value) { return atomicExch(p, *p == expected ? value : *p); }
