// kernel.Chain: each thread interprets the program on one element at a time.
#include "activation.cuh"
#include "function.cuh"

constexpr int MAX_INSTRUCTIONS = 96, MAX_SUMS = 12;

enum Action { LOAD, NUMBER, COPY, BINARY, MAP, MAP_GRAD, COMPARE, WHERE, SUM_ROW, SUM_COLUMNS, SUM_RUNS };

// Instruction is the host's instruction. Its operands are registers.
struct Instruction {
  u8 action, fn, result, a, b, c, sum, flag;  // the flag is Wide for a load, and otherwise PerRow
  u32 rounds, summing;                        // a bit for each round that needs the value, or adds to it
  void* data;                                 // an input, an output, partial sums or null
  union { double p; i64 every; };
  union { double q; i64 count; };
};

// A line is up to `span` neighbouring elements of one run, and belongs to one row of threads. It goes
// through the program once for each level of row sums, and once more for the results.
struct Program {
  i64 size, width, run, span, lines, rounds, length;
  Instruction code[MAX_INSTRUCTIONS];
};

// The functions are calls, so that their long code costs arithmetic no registers.
template <class T> __device__ __noinline__ T value_of(Formula f, T x) {
  T y = activation(f.fn, x);
  with_function<T>(f, [&](auto value) { y = value(x); });
  with_extra_function<T>(f, [&](auto value) { y = value(x); });
  return y;
}

template <class T> __device__ __noinline__ T gradient_of(Formula f, T dy, T at) {
  T dx = activation_grad(f.fn, dy, at);
  with_gradient<T>(f, [&](auto gradient) { dx = gradient(dy, at); });
  with_extra_gradient<T>(f, [&](auto gradient) { dx = gradient(dy, at); });
  return dx;
}

template <class T> __device__ __noinline__ T extra_operator(i64 fn, T a, T b) { return extra_operate(fn, a, b); }

template <class T> DEVICE T evaluate(const Instruction& in, const T* r, i64 row, i64 column, i64 width) {
  switch (in.action) {
    case LOAD: {
      if (in.every > 1) row /= in.every;
      if (row >= in.count) row = in.count == 1 ? 0 : row % in.count;
      return ((const T*)in.data)[in.flag ? row * width + column : row];
    }
    case NUMBER: return in.p;
    case BINARY: return in.fn < COMMON_OPERATORS ? operate(in.fn, r[in.a], r[in.b]) : extra_operator(in.fn, r[in.a], r[in.b]);
    case MAP: return value_of({in.fn, in.p, in.q}, r[in.a]);
    case MAP_GRAD: return gradient_of({in.fn, in.p, in.q}, r[in.a], r[in.b]);
    case COMPARE: return holds(in.fn, r[in.a], r[in.b]);
    case WHERE: return r[in.a] != 0 ? r[in.b] : r[in.c];
  }
  return r[in.a];
}

template <class T> DEVICE void chain(const Program& p) {
  T r[MAX_INSTRUCTIONS], of_row[MAX_SUMS];
  Total<T> totals[MAX_SUMS];
  const i64 pieces = (p.run + p.span - 1) / p.span, team = (i64)blockIdx.x * blockDim.y + threadIdx.y;
  FOR_EACH_ROW(line, p.lines) {
    const i64 offset = line % pieces * p.span, first = line / pieces * p.run + offset;
    const i64 end = first + (p.run - offset < p.span ? p.run - offset : p.span);
    for (u32 round = 1; round < 1u << p.rounds; round *= 2) {
      const bool last = round * 2 == 1u << p.rounds;
      for (i64 i = first + threadIdx.x; i < end; i += blockDim.x) {
        const i64 row = p.run == p.width ? line / pieces : i / p.width, column = i - row * p.width;
#pragma unroll 1
        for (int at = 0; at < p.length; at++) {
          const Instruction& in = p.code[at];
          T* out = (T*)in.data;
          if (in.summing & round) {
            if (in.action != SUM_COLUMNS) totals[in.sum] += r[in.a];
            else out[team * p.width + column] = line == team ? r[in.a] : out[team * p.width + column] + r[in.a];
          } else if (in.rounds & round) {
            const T value = r[in.result] = in.action == SUM_ROW ? of_row[in.sum] : evaluate(in, r, row, column, p.width);
            if (!last || !out || in.action == LOAD) continue;
            if (!in.flag) out[i] = value;
            else if (column == 0) out[row] = value;
          }
        }
      }
#pragma unroll 1
      for (int at = 0; at < p.length; at++) {
        const Instruction& in = p.code[at];
        if (!(in.summing & round) || in.action == SUM_COLUMNS) continue;
        const T total = row_sum(totals[in.sum].value());
        totals[in.sum] = {};
        if (in.action == SUM_ROW) of_row[in.sum] = total / (T)in.p;
        if (in.data && threadIdx.x == 0) ((T*)in.data)[line] = in.action == SUM_ROW ? of_row[in.sum] : total;
      }
    }
  }
}
FLOAT_KERNELS(chain)
