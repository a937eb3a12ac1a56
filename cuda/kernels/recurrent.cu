// RNN, LSTM and GRU sequences.
//
// A pass has steps + 1 phases. In each, every unit of every sequence takes the product of the
// weights with what all units of its sequence published in the phase before, advances its
// state, and publishes: h going forward, and the gradient of the product going backward.
#include "activation.cuh"
#include "index.cuh"

enum Cell { TANH_CELL, RELU_CELL, LSTM_CELL, GRU_CELL };  // kernel.Cell

constexpr int MAX_GATES = 4;

#define FOR_EACH_GATE(g, count) _Pragma("unroll") for (int g = 0; g < MAX_GATES; g++) if (g < (count))

template <class T> DEVICE T or_zero(const T* optional, i64 i) { return optional ? optional[i] : 0; }
template <class T> DEVICE void put(T* optional, i64 i, T value) {
  if (optional) optional[i] = value;
}

// Unit is one hidden unit of one sequence, with its state or the state's gradient.
template <class T> struct Unit {
  i64 sequence, j, length;
  T h, c;
};

// Recurrence is the host's `recurrence`.
template <class T> struct Recurrence {
  i64 cell, count, steps, batch, hidden, reverse;  // count is of gates
  const T* weight;
  Indices lengths;
  T *gates, *extra, *previous;

  DEVICE Unit<T> unit(i64 sequence, i64 j) const {
    return {sequence, j, lengths.data ? lengths.checked(sequence, steps + 1) : steps, 0, 0};
  }
  // These are for the n-th step that is taken.
  DEVICE i64 time(i64 n) const { return reverse ? steps - 1 - n : n; }
  DEVICE bool active(const Unit<T>& u, i64 n) const { return time(n) < u.length; }
  DEVICE i64 position(const Unit<T>& u, i64 n) const { return time(n) * batch + u.sequence; }

  DEVICE i64 of_unit(i64 row, const Unit<T>& u) const { return row * hidden + u.j; }
  DEVICE i64 of_gate(i64 row, int g, const Unit<T>& u) const { return (row * count + g) * hidden + u.j; }
};

// A pass has `fetch`, for the loads that need not wait for other units, and `advance`, which
// takes a product for each gate and publishes to elements `pitch` apart.
template <class T> struct Forward {
  static constexpr bool BACKWARD = false;
  Recurrence<T> r;
  const T* x;
  Indices index;
  i64 rows;  // of x
  const T *input_bias, *hidden_bias, *h0, *c0;
  T *y, *h, *c;

  struct Fetched { T x[MAX_GATES], bias[MAX_GATES]; };

  DEVICE Fetched fetch(const Unit<T>& u, i64 phase) const {
    Fetched f = {};
    if (phase == 0) return f;
    const i64 at = r.position(u, phase - 1), row = index.data ? index.checked(at, rows) : at;
    if (row < 0 || !r.active(u, phase - 1)) return f;
    FOR_EACH_GATE(g, r.count) {
      f.x[g] = x[r.of_gate(row, g, u)] + or_zero(input_bias, r.of_gate(0, g, u));
      f.bias[g] = or_zero(hidden_bias, r.of_gate(0, g, u));
    }
    return f;
  }

  DEVICE void advance(Unit<T>& u, i64 phase, const Fetched& f, const T (&product)[MAX_GATES], T* published, i64) const {
    const i64 state = r.of_unit(u.sequence, u);
    if (phase == 0) {
      u.h = or_zero(h0, state);
      u.c = or_zero(c0, state);
    } else {
      const i64 at = r.position(u, phase - 1);
      const bool active = r.active(u, phase - 1);
      put<T>(r.previous, r.of_unit(at, u), active ? u.h : 0);
      if (active) step(u, at, f, product);
      y[r.of_unit(at, u)] = active ? u.h : 0;
    }
    *published = u.h;
    if (phase == r.steps) {
      h[state] = u.h;
      put(c, state, u.c);
    }
  }

  DEVICE void step(Unit<T>& u, i64 at, const Fetched& f, const T (&product)[MAX_GATES]) const {
    T gate[MAX_GATES] = {}, extra = 0;
    auto sum = [&](int g) { return f.x[g] + f.bias[g] + product[g]; };
    if (r.cell == LSTM_CELL) {
      gate[0] = activation(SIGMOID, sum(0));
      gate[1] = activation(SIGMOID, sum(1));
      gate[2] = tanh(sum(2));
      gate[3] = activation(SIGMOID, sum(3));
      extra = u.c;
      u.c = gate[1] * u.c + gate[0] * gate[2];
      u.h = gate[3] * tanh(u.c);
    } else if (r.cell == GRU_CELL) {
      gate[0] = activation(SIGMOID, sum(0));
      gate[1] = activation(SIGMOID, sum(1));
      extra = f.bias[2] + product[2];
      gate[2] = tanh(f.x[2] + gate[0] * extra);
      u.h = gate[2] + gate[1] * (u.h - gate[2]);
    } else {
      u.h = gate[0] = activation(r.cell == TANH_CELL ? TANH : RELU, sum(0));
    }
    FOR_EACH_GATE(g, r.count) put(r.gates, r.of_gate(at, g, u), gate[g]);
    put(r.extra, r.of_unit(at, u), extra);
  }
};

template <class T> struct Backward {
  static constexpr bool BACKWARD = true;
  Recurrence<T> r;
  const T *dy, *dh, *dc;
  T *dx, *dproduct, *dh0, *dc0;

  struct Fetched { T gate[MAX_GATES], extra, previous, dy; };

  DEVICE Fetched fetch(const Unit<T>& u, i64 phase) const {
    Fetched f = {};
    const i64 n = r.steps - 1 - phase;
    if (n < 0 || !r.active(u, n)) return f;
    const i64 at = r.position(u, n), unit = r.of_unit(at, u);
    FOR_EACH_GATE(g, r.count) f.gate[g] = r.gates[r.of_gate(at, g, u)];
    f.extra = or_zero(r.extra, unit);
    f.previous = or_zero(r.previous, unit);
    f.dy = or_zero(dy, unit);
    return f;
  }

  DEVICE void advance(Unit<T>& u, i64 phase, const Fetched& f, const T (&product)[MAX_GATES], T* published, i64 pitch) const {
    const i64 state = r.of_unit(u.sequence, u), n = r.steps - 1 - phase;
    if (phase == 0) {
      u.h = or_zero(dh, state);
      u.c = or_zero(dc, state);
    } else if (r.active(u, n + 1)) {
      u.h += product[0] + product[1] + product[2] + product[3];
    }
    if (n < 0) {
      put(dh0, state, u.h);
      put(dc0, state, u.c);
      return;
    }
    T grad[MAX_GATES] = {};
    if (r.active(u, n)) step(u, f, grad);
    FOR_EACH_GATE(g, r.count) {
      const i64 at = r.of_gate(r.position(u, n), g, u);
      const T of_product = r.cell == GRU_CELL && g == 2 ? grad[g] * f.gate[0] : grad[g];
      published[g * pitch] = of_product;
      put(dproduct, at, of_product);
      dx[at] = grad[g];
    }
  }

  DEVICE void step(Unit<T>& u, const Fetched& fetched, T (&grad)[MAX_GATES]) const {
    const T total = u.h + fetched.dy;
    u.h = 0;
    if (r.cell == LSTM_CELL) {
      const T i = fetched.gate[0], f = fetched.gate[1], g = fetched.gate[2], o = fetched.gate[3];
      const T squashed = tanh(f * fetched.extra + i * g), cell = u.c + activation_grad(TANH, total * o, squashed);
      grad[0] = activation_grad(SIGMOID, cell * g, i);
      grad[1] = activation_grad(SIGMOID, cell * fetched.extra, f);
      grad[2] = activation_grad(TANH, cell * i, g);
      grad[3] = activation_grad(SIGMOID, total * squashed, o);
      u.c = cell * f;
    } else if (r.cell == GRU_CELL) {
      const T reset = fetched.gate[0], z = fetched.gate[1], n = fetched.gate[2];
      grad[2] = activation_grad(TANH, total * (1 - z), n);
      grad[1] = activation_grad(SIGMOID, total * (fetched.previous - n), z);
      grad[0] = activation_grad(SIGMOID, grad[2] * fetched.extra, reset);
      u.h = total * z;
    } else {
      grad[0] = activation_grad(r.cell == TANH_CELL ? TANH : RELU, total, fetched.gate[0]);
    }
  }
};

// one_phase advances every unit, between the host's matrix products. Going forward, products is
// [batch, gates·hidden] and published is [batch, hidden]; going backward they trade shapes.
// state is [2, batch, hidden].
template <class T, class Pass> DEVICE void one_phase(const Pass& pass, i64 phase, const T* products, T* published, T* state) {
  const Recurrence<T>& r = pass.r;
  const i64 units = r.batch * r.hidden;
  FOR_EACH(e, units) {
    Unit<T> u = r.unit(e / r.hidden, e % r.hidden);
    T product[MAX_GATES] = {};
    if (phase > 0) {
      u.h = state[e];
      u.c = state[units + e];
      FOR_EACH_GATE(g, Pass::BACKWARD ? 1 : r.count) product[g] = products[Pass::BACKWARD ? e : r.of_gate(u.sequence, g, u)];
    }
    pass.advance(u, phase, pass.fetch(u, phase), product, published + (Pass::BACKWARD ? r.of_gate(u.sequence, 0, u) : e), r.hidden);
    state[e] = u.h;
    state[units + e] = u.c;
  }
}

// The rest runs all phases in one launch, with the weights in shared memory and the state in
// registers. A warp has the units of one tile, and computes one gate's product for a tile at a time.
constexpr int TILE_ROWS = 4, TILE_UNITS = 8, RESIDENT_BLOCK = 512, WEIGHT_SKEW = 4, COUNTER_PITCH = 32;

// Residence is the host's `residence`: a block has down × across tiles, and depth is the
// hidden size rounded up to TILE_UNITS.
struct Residence { i64 down, across, depth; };

template <class T> struct alignas(16) Quad { T at[4]; };

// load_weights fills strips [across, gates], each [TILE_UNITS, depth + WEIGHT_SKEW], with zeros past the hidden size.
template <bool BACKWARD, class T> DEVICE void load_weights(T* strips, const Recurrence<T>& r, int across, int depth) {
  const int hidden = r.hidden, count = r.count, pitch = depth + WEIGHT_SKEW;
  for (int strip = 0; strip < across * count; strip++) {
    const int first = (blockIdx.x * across + strip / count) * TILE_UNITS, gate = strip % count;
#pragma unroll 8
    for (int e = threadIdx.x; e < TILE_UNITS * depth; e += blockDim.x) {
      // Either way, neighbouring threads read neighbouring elements.
      const int near = e % TILE_UNITS, far = e / TILE_UNITS % TILE_UNITS;
      const int unit = BACKWARD ? far : near, j = first + unit, k = e / (TILE_UNITS * TILE_UNITS) * TILE_UNITS + (BACKWARD ? near : far);
      const i64 at = ((i64)(BACKWARD ? j : k) * count + gate) * hidden + (BACKWARD ? k : j);
      strips[(strip * TILE_UNITS + unit) * pitch + k] = j < hidden && k < hidden ? __ldg(r.weight + at) : 0;
    }
  }
}

// tile_product multiplies TILE_ROWS rows by a strip of weights. Each lane takes a share of the
// terms of every sum, and returns the whole sum for row lane / TILE_UNITS and unit lane % TILE_UNITS.
template <class T> DEVICE T tile_product(const T* rows, int row_pitch, const T* strip, int depth) {
  const int lane = threadIdx.x % WARP;
  T sums[WARP] = {};
#pragma unroll 2
  for (int k = 4 * lane; k < depth; k += 4 * WARP) {
    Quad<T> terms[TILE_ROWS];
#pragma unroll
    for (int i = 0; i < TILE_ROWS; i++) terms[i] = *(const Quad<T>*)(rows + i * row_pitch + k);
#pragma unroll
    for (int j = 0; j < TILE_UNITS; j++) {
      const Quad<T> weights = *(const Quad<T>*)(strip + j * (depth + WEIGHT_SKEW) + k);
#pragma unroll
      for (int n = 0; n < 4 * TILE_ROWS; n++) sums[n % TILE_ROWS * TILE_UNITS + j] += terms[n % TILE_ROWS].at[n / TILE_ROWS] * weights.at[n / TILE_ROWS];
    }
  }
#pragma unroll
  for (int round = 1; round <= 5; round++) {
    const int half = WARP >> round;
    const bool upper = lane & half;
#pragma unroll
    for (int i = 0; i < WARP / 2; i++) {
      if (i < half) sums[i] = (upper ? sums[i + half] : sums[i]) + from_lane_xor(upper ? sums[i] : sums[i + half], half);
    }
  }
  return sums[0];
}

// meet waits, for the n-th time, for the blocks that share this one's sequences, and makes what they
// have written visible. It calls meanwhile between arriving and waiting. The counter starts at 0 and may wrap.
template <class Meanwhile> DEVICE void meet(u32* counter, u32 n, Meanwhile meanwhile) {
  const bool delegate = gridDim.x > 1 && threadIdx.x == 0;
  __syncthreads();
  if (delegate) {
    __threadfence();
    atomicAdd(counter, 1u);
  }
  meanwhile();
  if (delegate) {
    while ((int)(*(volatile u32*)counter - n * gridDim.x) < 0) await_other_blocks();
    __threadfence();
  }
  __syncthreads();
}

// all_phases needs its blocks launched together. blockIdx.x picks the units and blockIdx.y the sequences.
// exchange is [2, gridDim.y·down·TILE_ROWS, values that a unit publishes, depth], and starts as zeros.
template <class T, class Pass> DEVICE void all_phases(const Pass& pass, const Residence& plan, T* exchange, u32* counters) {
  const Recurrence<T>& r = pass.r;
  const int count = r.count, across = plan.across, depth = plan.depth, tiles = plan.down * across;
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, strip_size = TILE_UNITS * (depth + WEIGHT_SKEW);
  const int top = blockIdx.y * plan.down * TILE_ROWS, row_pitch = (Pass::BACKWARD ? count : 1) * depth;
  const i64 half = gridDim.y * plan.down * TILE_ROWS * row_pitch;
  T* const strips = dynamic_shared<T>();
  T* const products = strips + across * count * strip_size;  // [tiles, gates, WARP]
  load_weights<Pass::BACKWARD>(strips, r, across, depth);

  const int sequence = top + warp / across * TILE_ROWS + lane / TILE_UNITS;
  const int j = (blockIdx.x * across + warp % across) * TILE_UNITS + lane % TILE_UNITS;
  const bool has_unit = warp < tiles && sequence < r.batch && j < r.hidden;
  Unit<T> u = {};
  typename Pass::Fetched fetched = {};
  T product[MAX_GATES] = {};
  if (has_unit) {
    u = r.unit(sequence, j);
    fetched = pass.fetch(u, 0);
  }
  for (i64 phase = 0;; phase++) {
    T* const published = exchange + (phase & 1) * half;
    if (has_unit) pass.advance(u, phase, fetched, product, published + (i64)sequence * row_pitch + j, depth);
    if (phase == r.steps) return;
    meet(counters + blockIdx.y * COUNTER_PITCH, phase + 1, [&] {
      if (has_unit) fetched = pass.fetch(u, phase + 1);
    });
    for (int task = warp; task < tiles * count; task += blockDim.x / WARP) {
      const int tile = task / count, gate = task - tile * count, down = tile / across;
      const T* rows = published + (i64)(top + down * TILE_ROWS) * row_pitch + (Pass::BACKWARD ? gate * depth : 0);
      products[task * WARP + lane] = tile_product(rows, row_pitch, strips + (task - down * across * count) * strip_size, depth);
    }
    __syncthreads();
    FOR_EACH_GATE(g, has_unit ? count : 0) product[g] = products[(warp * count + g) * WARP + lane];
  }
}

#define PASS_KERNELS(name, Pass)                                                   \
  KERNEL(name##_phase_float32, BLOCK, one_phase<float, Pass<float>>)               \
  KERNEL(name##_phase_float64, BLOCK, one_phase<double, Pass<double>>)             \
  KERNEL(name##_resident_float32, RESIDENT_BLOCK, all_phases<float, Pass<float>>)  \
  KERNEL(name##_resident_float64, RESIDENT_BLOCK, all_phases<double, Pass<double>>)

PASS_KERNELS(recur, Forward)
PASS_KERNELS(recur_grad, Backward)
