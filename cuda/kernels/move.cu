// Filling and copying.
#include "common.cuh"

template <class T> DEVICE void fill(T* dst, i64 n, Pattern pattern) {
  FOR_EACH(i, n) dst[i] = pattern.as<T>();
}
WORD_KERNELS(fill)

template <class T> DEVICE void copy(T* dst, const T* src, i64 n) {
  generate(dst, n, [=](i64 i) { return src[i]; });
}
WORD_KERNELS(copy)

constexpr int MAX_COPIES = 128;

// Copies is an array of `byteCopy` in move.go.
struct Copies { struct { u64 dst, src, bytes; } at[MAX_COPIES]; };

// copy_bytes makes one of the copies for each blockIdx.y.
DEVICE void copy_bytes(const u32* gate, const Copies& copies) {
  if (gate && !*gate) return;
  const auto [dst, src, bytes] = copies.at[blockIdx.y];
  if ((dst | src | bytes) % 16 == 0) copy((u128*)dst, (const u128*)src, bytes / 16);
  else if ((dst | src | bytes) % 4 == 0) copy((u32*)dst, (const u32*)src, bytes / 4);
  else copy((u8*)dst, (const u8*)src, bytes);
}
KERNEL(copy_each, BLOCK, copy_bytes)

template <class T> DEVICE void copy_strided(T* __restrict__ dst, const T* __restrict__ src, i64 n, const Strided& space) {
  FOR_EACH(i, n) {
    i64 to, from;
    space.locate(i, to, from);
    dst[to] = src[from];
  }
}
WORD_KERNELS(copy_strided)

// transpose copies a [rows, columns] matrix for each index of batch, through shared memory, since dst
// is dense along its columns and src along its rows. A block is WARP by BLOCK/WARP threads.
template <class T>
DEVICE void transpose(T* __restrict__ dst, const T* __restrict__ src, i64 tiles, i64 rows, i64 columns, i64 dst_row_stride,
                      i64 src_column_stride, const Strided& batch) {
  __shared__ T tile[WARP][WARP + 1];
  const i64 across = (columns + WARP - 1) / WARP, down = (rows + WARP - 1) / WARP;
  for (i64 t = blockIdx.x; t < tiles; t += gridDim.x) {
    i64 to, from;
    batch.locate(t / (across * down), to, from);
    const i64 row = t / across % down * WARP, column = t % across * WARP;
    const int x = threadIdx.x;
    for (int y = threadIdx.y; y < WARP; y += BLOCK / WARP)
      if (row + x < rows && column + y < columns) tile[y][x] = src[from + (column + y) * src_column_stride + row + x];
    __syncthreads();
    for (int y = threadIdx.y; y < WARP; y += BLOCK / WARP)
      if (row + y < rows && column + x < columns) dst[to + (row + y) * dst_row_stride + column + x] = tile[x][y];
    __syncthreads();
  }
}
WORD_KERNELS(transpose)
