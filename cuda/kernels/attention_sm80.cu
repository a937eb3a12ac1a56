// Attention on tensor cores, which round the operands of its products to TF32.
#include "attention_tiles.cuh"

#ifdef __CUDA_ARCH__  // the stand-in driver has its own
// mma_tf32 has a warp add a·b to c, which are [16, 8], [8, 8] and [16, 8]. Lane 4g + t holds
//   a[g][t], a[g+8][t], a[g][t+4], a[g+8][t+4]    b[t][g], b[t+4][g]    c[g][2t], c[g][2t+1], c[g+8][2t], c[g+8][2t+1]
DEVICE void mma_tf32(float& c0, float& c1, float& c2, float& c3, const float (&a)[4], float b0, float b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
               : "r"(__float_as_int(a[0])), "r"(__float_as_int(a[1])), "r"(__float_as_int(a[2])), "r"(__float_as_int(a[3])),
                 "r"(__float_as_int(b0)), "r"(__float_as_int(b1)));
}
#endif

// to_tf32 rounds to the nearest, where the cores would truncate. It never rounds up to infinity,
// since a hidden value is multiplied by 0.
DEVICE float to_tf32(float x) {
  const u32 bits = __float_as_int(x);
  return __int_as_float((fabs(x) < 0x1p127f ? bits + 0x1000 : bits) & ~0x1fffu);
}

// TensorCores gives each warp 16 rows. It takes step t of a product's inner axis to be 2t, and t + 4 to be 2t + 1,
// so a tile is the first operand of the next product without leaving its registers.
template <int WIDTH> struct TensorCores {
  static constexpr int THREADS = SIDE / 16 * WARP, SPAN = WIDTH, ROWS = 2, OTHERS = SIDE / 4, COLUMNS = SPAN / 4;
  // Shared memory is a panel of SIDE rows by DEPTH. The pitches keep a warp's reads on different banks.
  static constexpr int DEPTH = 32, DOTS_PITCH = DEPTH + 8, MIX_PITCH = DEPTH + 4;
  struct alignas(8) Pair { float at[2]; };

  static DEVICE int g() { return threadIdx.x % WARP / 4; }
  static DEVICE int t() { return threadIdx.x % 4; }
  static DEVICE int row(int i) { return threadIdx.x / WARP * 16 + 8 * i + g(); }
  static DEVICE int other(int j) { return j / 2 * 8 + 2 * t() + j % 2; }
  static DEVICE int column(int c) { return other(c); }
  static DEVICE bool leads() { return t() == 0; }

  template <class Combine> static DEVICE float across(float value, Combine combine) {
    return warp_reduce<4>(value, combine);
  }

  static DEVICE float load(Rows<const float> rows, int row, i64 column, i64 width) {
    return column < width ? to_tf32(rows(row, column)) : 0;
  }

  // stage returns a panel of the columns from left on.
  static DEVICE const float* stage(Rows<const float> rows, i64 left, i64 width, int pitch) {
    constexpr int AT_ONCE = THREADS / DEPTH, LOADS = SIDE / AT_ONCE;
    const int top = threadIdx.x / DEPTH, at = threadIdx.x % DEPTH;
    float *const panel = dynamic_shared<float>(), next[LOADS];
    UNROLLED(l, LOADS) next[l] = load(rows, top + l * AT_ONCE, left + at, width);
    __syncthreads();
    UNROLLED(l, LOADS) panel[(top + l * AT_ONCE) * pitch + at] = next[l];
    __syncthreads();
    return panel;
  }

  static DEVICE void dots(float (&tile)[ROWS][OTHERS], Rows<const float> own, Rows<const float> others, i64 depth) {
#pragma unroll 1
    for (i64 d = 0; d < depth; d += DEPTH) {
      float a[DEPTH / 8][4];
      UNROLLED(step, DEPTH / 8) UNROLLED(e, 4) a[step][e] = load(own, row(e % 2), d + other(2 * step + e / 2), depth);
      const float* panel = stage(others, d, depth, DOTS_PITCH);
      UNROLLED(step, DEPTH / 8) UNROLLED(n, SIDE / 8) {
        const Pair b = *(const Pair*)(panel + (8 * n + g()) * DOTS_PITCH + other(2 * step));
        mma_tf32(tile[0][2 * n], tile[0][2 * n + 1], tile[1][2 * n], tile[1][2 * n + 1], a[step], b.at[0], b.at[1]);
      }
    }
  }

  static DEVICE void mix(float (&sums)[ROWS][COLUMNS], const float (&tile)[ROWS][OTHERS], Rows<const float> others,
                         i64 left, i64 width) {
    UNROLLED(part, SPAN / DEPTH) {
      if (left + part * DEPTH >= width) return;
      const float* panel = stage(others, left + part * DEPTH, width, MIX_PITCH);
      UNROLLED(step, SIDE / 8) {
        float a[4];
        UNROLLED(e, 4) a[e] = to_tf32(tile[e % 2][2 * step + e / 2]);
        UNROLLED(n, DEPTH / 8) {
          const float* b = panel + other(2 * step) * MIX_PITCH + 8 * n + g();
          const int c = 2 * (part * DEPTH / 8 + n);
          mma_tf32(sums[0][c], sums[0][c + 1], sums[1][c], sums[1][c + 1], a, b[0], b[MIX_PITCH]);
        }
      }
    }
  }
};

ATTENTION_KERNELS(_tf32_64_float32, float, TensorCores<64>)
ATTENTION_KERNELS(_tf32_128_float32, float, TensorCores<128>)
KERNEL(attend_bias_grad_tf32_float32, TensorCores<64>::THREADS, bias_grad<float, TensorCores<64>>)
