// Attention in full precision.
#include "attention_tiles.cuh"
#include "tile.cuh"

// Plain multiplies by ordinary arithmetic. Its shared memory is two panels and a tile.
template <class T, int WIDTH> struct Plain {
  static constexpr int THREADS = BLOCK, SPAN = WIDTH, EACH = 4, ACROSS = SIDE / EACH;
  static constexpr int ROWS = EACH, OTHERS = EACH, COLUMNS = SPAN / ACROSS;
  static constexpr int DEPTH = 128 / sizeof(T), RUN = COLUMNS < EACH ? COLUMNS : EACH;
  using Panels = Tile<T, SIDE, EACH, DEPTH>;
  using Run = typename Panels::Run;
  struct alignas(RUN * sizeof(T)) ColumnRun { T at[RUN]; };
  static constexpr int PITCH = Panels::PITCH;

  static DEVICE int x() { return threadIdx.x % ACROSS; }
  static DEVICE int y() { return threadIdx.x / ACROSS; }
  static DEVICE int row(int i) { return y() * EACH + i; }
  static DEVICE int other(int j) { return x() * EACH + j; }
  static DEVICE int column(int c) { return (c / RUN * ACROSS + x()) * RUN + c % RUN; }
  static DEVICE bool leads() { return x() == 0; }

  template <class Combine> static DEVICE T across(T value, Combine combine) {
    return warp_reduce<ACROSS>(value, combine);
  }

  static DEVICE Operand<T> operand(Rows<const T> rows) {
    return {rows.data, rows.stride, 1, (int)min(rows.count, (i64)SIDE)};
  }

  static DEVICE void dots(T (&tile)[EACH][EACH], Rows<const T> own, Rows<const T> others, i64 depth) {
    T *const own_panel = dynamic_shared<T>(), *const other_panel = own_panel + DEPTH * PITCH;
    typename Panels::Loader own_loader(operand(own), 0, depth), other_loader(operand(others), 0, depth);
#pragma unroll 1
    for (i64 d = 0; d < depth; d += DEPTH) {
      own_loader.fetch();
      other_loader.fetch();
      __syncthreads();
      own_loader.stash(own_panel);
      other_loader.stash(other_panel);
      __syncthreads();
#pragma unroll 4
      for (int step = 0; step < DEPTH; step++) {
        const Run rows = ((const Run*)(own_panel + step * PITCH))[y()];
        const Run columns = ((const Run*)(other_panel + step * PITCH))[x()];
        UNROLLED(i, EACH) UNROLLED(j, EACH) tile[i][j] += rows.at[i] * columns.at[j];
      }
    }
  }

  static DEVICE void mix(T (&sums)[EACH][COLUMNS], const T (&tile)[EACH][EACH], Rows<const T> others, i64 left, i64 width) {
    constexpr int LOADS = DEPTH * SPAN / BLOCK;
    T *const panel = dynamic_shared<T>(), *const weights = panel + 2 * DEPTH * PITCH;
    const i64 at = left + threadIdx.x % SPAN;
#pragma unroll 1
    for (int top = 0; top < SIDE && top < others.count; top += DEPTH) {
      T next[LOADS];
      UNROLLED(l, LOADS) next[l] = at < width ? others(top + (threadIdx.x + l * BLOCK) / SPAN, at) : 0;
      __syncthreads();
      if (top == 0)
        UNROLLED(j, EACH) ((Run*)(weights + other(j) * PITCH))[y()] = {{tile[0][j], tile[1][j], tile[2][j], tile[3][j]}};
      UNROLLED(l, LOADS) panel[threadIdx.x + l * BLOCK] = next[l];
      __syncthreads();
#pragma unroll 4
      for (int step = 0; step < DEPTH; step++) {
        const Run rows = ((const Run*)(weights + (top + step) * PITCH))[y()];
        UNROLLED(r, COLUMNS / RUN) {
          const ColumnRun columns = *(const ColumnRun*)(panel + step * SPAN + column(r * RUN));
          UNROLLED(i, EACH) UNROLLED(c, RUN) sums[i][r * RUN + c] += rows.at[i] * columns.at[c];
        }
      }
    }
  }
};

ATTENTION_KERNELS(32_float32, float, Plain<float, 32>)
ATTENTION_KERNELS(64_float32, float, Plain<float, 64>)
ATTENTION_KERNELS(128_float32, float, Plain<float, 128>)
ATTENTION_KERNELS(64_float64, double, Plain<double, 64>)
KERNEL(attend_bias_grad_float32, BLOCK, bias_grad<float, Plain<float, 64>>)
KERNEL(attend_bias_grad_float64, BLOCK, bias_grad<double, Plain<double, 64>>)

// attend_means sets means [batch, heads, queries, 2] for the gradients: dy·y, and the reciprocal from the softmax.
// That is 0 where dy is all zeros, as it is for padding, whose scores may have overflowed.
template <class T> DEVICE void attend_means(const Attention<T>& a, const T* dy, T* means) {
  FOR_EACH_ROW(r, a.batch * a.heads * a.queries) {
    const i64 head = r / a.queries, query = r % a.queries;
    const i64 at = head / a.heads * a.y.sequence + head % a.heads * a.y.head + query * a.y.row;
    T mean = 0, used = 0;
    FOR_EACH_COLUMN(d, a.value_depth) mean += dy[at + d] * a.y.data[at + d], used += dy[at + d] != 0;
    mean = row_sum(mean), used = row_sum(used);
    if (threadIdx.x == 0) means[2 * r] = mean, means[2 * r + 1] = used > 0 ? a.softmax[(2 * head + 1) * a.queries + query] : 0;
  }
}
FLOAT_KERNELS(attend_means)
