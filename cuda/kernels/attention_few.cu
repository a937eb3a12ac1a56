// Attention for a few queries, as in a step of generation, where a tile would be almost empty and the heads too few
// to fill the device. A warp takes one query and a part of WARP keys, and a second launch joins the parts.
#include "attention.cuh"

// Part is what a query finds in WARP of its keys. In memory, the weighted sum of their values follows.
template <class T> struct Part {
  T top, total;

  static DEVICE Part* nth(const Attention<T>& a, T* parts, i64 n) { return (Part*)(parts + n * (2 + a.value_depth)); }
  DEVICE T* sums() { return (T*)(this + 1); }
};

// sum_for_lane returns to lane j the sum of terms[j] over the warp.
template <int N, class T> DEVICE T sum_for_lane(const T (&terms)[N]) {
  if constexpr (N == 1) {
    return terms[0];
  } else {
    const bool upper = threadIdx.x & N / 2;
    T half[N / 2];
    UNROLLED(j, N / 2) {
      const T low = terms[j], high = terms[j + N / 2];
      half[j] = (upper ? high : low) + from_lane_xor(upper ? low : high, N / 2);
    }
    return sum_for_lane(half);
  }
}

// attend_parts has room for `each` parts of every query. They start at its first key, so the room changes no bit.
template <class T> DEVICE void attend_parts(const Attention<T>& a, T* parts, i64 each) {
  const int lane = threadIdx.x;
  FOR_EACH_ROW(n, a.batch * a.heads * a.queries * each) {
    const Head<T> head(a, n / each / a.queries);
    const i64 query = n / each % a.queries, first = head.first_key(query) + n % each * WARP, end = head.end_of_keys(query);
    if (first >= end) continue;
    const Rows<const T> keys = head.of_group(a.k, end).from(first), values = head.of_group(a.v, end).from(first);
    const T* q = head.of_queries(a.q).from(query).data;

    T products[WARP] = {};
#pragma unroll 1
    for (i64 d = lane; d < a.depth; d += WARP) UNROLLED(j, WARP) products[j] += q[d] * keys(j, d);
    const T score = head.score(sum_for_lane(products), query, first + lane);
    const T top = warp_reduce(larger(score, lowest<T>()), [](T p, T q) { return larger(p, q); });
    const T weight = head.weight(score, top), total = warp_reduce(weight, [](T p, T q) { return p + q; });

    Part<T>* part = Part<T>::nth(a, parts, n);
    if (lane == 0) *part = {top, total};
    T weights[WARP];
    UNROLLED(j, WARP) weights[j] = __shfl_sync(ALL_LANES, weight, j);
#pragma unroll 1
    for (i64 d = lane; d < a.value_depth; d += WARP) {
      T sum = 0;
      UNROLLED(j, WARP) sum += weights[j] * values(j, d);
      part->sums()[d] = sum;
    }
  }
}
FLOAT_KERNELS(attend_parts)

template <class T> DEVICE void join_parts(const Attention<T>& a, T* parts, i64 each) {
  FOR_EACH(i, a.batch * a.heads * a.queries * a.value_depth) {
    const i64 row = i / a.value_depth, d = i % a.value_depth, query = row % a.queries;
    const Head<T> head(a, row / a.queries);
    const i64 first = row * each, end = first + (head.end_of_keys(query) - head.first_key(query) + WARP - 1) / WARP;
    T top = lowest<T>(), total = 0, sum = 0;
#pragma unroll 8
    for (i64 n = first; n < end; n++) top = larger(top, Part<T>::nth(a, parts, n)->top);
#pragma unroll 8
    for (i64 n = first; n < end; n++) {
      Part<T>* part = Part<T>::nth(a, parts, n);
      const T weight = head.weight(part->top, top);
      total += weight * part->total, sum += weight * part->sums()[d];
    }
    head.of_queries(a.y).from(query).data[d] = total != 0 ? sum / total : 0;
  }
}
FLOAT_KERNELS(join_parts)
