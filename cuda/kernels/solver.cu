// One step of a solver, over many parameters in one launch.
#include "common.cuh"

enum Rule { SGD, MOMENTUM, NESTEROV, ADAM, RMSPROP };

constexpr int MAX_SLOTS = 80;  // as many as fit in a launch's 4 kB of arguments
constexpr int PER_THREAD = 4;

// Coefficients is kernel.Coefficients.
struct Coefficients { double rate, decay, shrink, beta1, beta2, correction, epsilon; };

// Slot is kernel.Slot. The blocks from first_block on each update BLOCK·PER_THREAD of its n elements.
template <class T> struct Slot {
  T* w;
  const T* g;
  T *m, *v;
  i64 n, first_block;
};

template <class T> struct Slots { Slot<T> at[MAX_SLOTS]; };

template <class T> DEVICE void solver_step(const u32* gate, i64 rule, const Coefficients& c, i64 count, const Slots<T>& slots) {
  if (gate && !*gate) return;
  int low = 0;
  for (int high = count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (slots.at[middle].first_block <= blockIdx.x) low = middle;
    else high = middle;
  }
  const Slot<T> slot = slots.at[low];
  const i64 first = (blockIdx.x - slot.first_block) * (BLOCK * PER_THREAD) + threadIdx.x;
  const bool has_m = rule == MOMENTUM || rule == NESTEROV || rule == ADAM, has_v = rule == ADAM || rule == RMSPROP;
  const T rate = c.rate, decay = c.decay, shrink = c.shrink, beta1 = c.beta1, beta2 = c.beta2;
  const T gain1 = rule == ADAM ? 1 - c.beta1 : 1, gain2 = 1 - c.beta2, correction = rule == ADAM ? c.correction : 1, epsilon = c.epsilon;

  struct { T w, g, m, v; } loaded[PER_THREAD];
#pragma unroll
  for (int j = 0; j < PER_THREAD; j++) {
    const i64 i = first + j * BLOCK;
    if (i < slot.n) loaded[j] = {slot.w[i], slot.g[i], has_m ? slot.m[i] : 0, has_v ? slot.v[i] : 0};
  }
#pragma unroll
  for (int j = 0; j < PER_THREAD; j++) {
    const i64 i = first + j * BLOCK;
    if (i >= slot.n) return;
    auto [w, g, m, v] = loaded[j];
    if (decay != 0) g += decay * w;
    if (has_m) slot.m[i] = m = beta1 * m + gain1 * g;
    if (has_v) slot.v[i] = v = beta2 * v + gain2 * g * g;
    T step = rule == NESTEROV ? g + beta1 * m : has_m ? m : g;
    if (has_v) step /= sqrt(v) * correction + epsilon;
    slot.w[i] = w * shrink - rate * step;
  }
}
FLOAT_KERNELS(solver_step)
