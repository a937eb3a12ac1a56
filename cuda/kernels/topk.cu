// Top-k: a block selects the k best of a row by radix, a byte a pass, and then sorts only those.
#include "key.cuh"

static_assert(BLOCK == 256, "a thread stands for one value of a byte");

// Rank is distinct for each class of a row, and larger for the better one.
struct Rank {
  u64 key;
  u32 earliness;

  DEVICE Rank operator&(Rank mask) const { return {key & mask.key, earliness & mask.earliness}; }
  DEVICE bool operator==(Rank other) const { return key == other.key && earliness == other.earliness; }
  DEVICE bool operator<(Rank other) const { return key != other.key ? key < other.key : earliness < other.earliness; }

  // Bytes 0 to 3 are those of earliness, and the rest those of key.
  DEVICE u32 byte(int at) const { return (at < 4 ? earliness >> 8 * at : key >> 8 * (at - 4)) & 255; }
  DEVICE void set_byte(int at, u32 value) {
    if (at < 4) earliness |= value << 8 * at;
    else key |= (u64)value << 8 * (at - 4);
  }
};

template <class T> DEVICE Rank rank_of(T score, i64 position) { return {key_of(score), ~(u32)position}; }

// sum_before returns the sum of the values of the block's earlier threads.
DEVICE u32 sum_before(u32 value) {
  __shared__ u32 of_warp[BLOCK / WARP];
  u32 before = 0;
#pragma unroll
  for (int mask = 1; mask < WARP; mask *= 2) {
    const u32 other = from_lane_xor(value, mask);
    if (threadIdx.x & mask) before += other;
    value += other;
  }
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  for (u32 w = 0; w < threadIdx.x / WARP; w++) before += of_warp[w];
  return before;
}

// Cut admits the ranks whose leading bytes are at least its own.
struct Cut {
  Rank leading, mask;
  DEVICE bool admits(Rank r) const { return !((r & mask) < leading); }
};

// find_cut returns the cut that admits exactly k classes.
template <class T> DEVICE Cut find_cut(const T* row, i64 classes, u32 k) {
  __shared__ u32 counts[BLOCK], chosen, wanted;
  const u32 mine = 255 - threadIdx.x;
  Cut cut = {};
  for (int at = sizeof(T) + 3; k > 0; at--) {
    counts[mine] = 0;
    __syncthreads();
    FOR_EACH_COLUMN(c, classes) {
      const Rank r = rank_of(row[c], c);
      if ((r & cut.mask) == cut.leading) atomicAdd(counts + r.byte(at), 1u);
    }
    __syncthreads();
    const u32 count = counts[mine], better = sum_before(count);
    if (better < k && k <= better + count) chosen = mine, wanted = k == better + count ? 0 : k - better;
    __syncthreads();
    cut.leading.set_byte(at, chosen);
    cut.mask.set_byte(at, 255);
    k = wanted;
  }
  return cut;
}

// sort_best_first is the bitonic network whose comparisons all point one way, so k may be any length.
template <class T> DEVICE void sort_best_first(i64* index, T* values, i64 k) {
  for (i64 size = 2; size < 2 * k; size *= 2) {
    for (i64 gap = size / 2; gap > 0; gap /= 2) {
      FOR_EACH_COLUMN(a, k) {
        const i64 b = a ^ (gap == size / 2 ? size - 1 : gap);
        if (b < a || b >= k) continue;
        const T value = values[a];
        const i64 position = index[a];
        if (rank_of(value, position) < rank_of(values[b], index[b])) {
          values[a] = values[b], index[a] = index[b];
          values[b] = value, index[b] = position;
        }
      }
      __syncthreads();
    }
  }
}

template <class T> DEVICE void top_k(i64* index, T* values, const T* __restrict__ x, i64 rows, i64 classes, i64 k) {
  __shared__ u32 found;
  for (i64 r = blockIdx.x; r < rows; r += gridDim.x) {
    const T* row = x + r * classes;
    if (threadIdx.x == 0) found = 0;
    const Cut cut = find_cut(row, classes, k);
    FOR_EACH_COLUMN(c, classes) {
      if (!cut.admits(rank_of(row[c], c))) continue;
      const i64 to = r * k + atomicAdd(&found, 1u);
      index[to] = c, values[to] = row[c];
    }
    __syncthreads();
    sort_best_first(index + r * k, values + r * k, k);
  }
}
FLOAT_KERNELS(top_k)
KERNEL(top_k_int64, BLOCK, top_k<i64>)
KERNEL(top_k_uint64, BLOCK, top_k<u64>)
