// The arguments of attention, and what one head sees of them.
#pragma once
#include "dropout.cuh"
#include "index.cuh"

#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// Headed is kernel.Headed.
template <class T> struct Headed {
  T* data;
  i64 sequence, head, row;
};

// Attention is the host's `attention`.
template <class T> struct Attention {
  i64 batch, heads, groups, queries, keys, depth, value_depth;
  i64 shift, behind, ahead;
  double scale, sharpness;
  Headed<const T> q, k, v;
  Headed<T> y;
  T* softmax;
  Indices lengths, starts, offsets;
  const T* bias;
  i64 bias_strides[4];
  const u64* key;  // null without dropout
  u64 salt, threshold;
  double boost;  // of the weights that dropout keeps
};

// Rows is some positions of one head.
template <class T> struct Rows {
  T* data;
  i64 stride, count;

  DEVICE Rows from(i64 row) const { return {data + row * stride, stride, count - row}; }
  DEVICE T operator()(int row, i64 column) const { return row < count ? data[row * stride + column] : 0; }
};

// lowest stands for the top score until there is one. Unlike -Inf, it leaves 0 when taken from itself.
template <class T> DEVICE T lowest() { return sizeof(T) == 4 ? (T)-0x1.fffffep127 : (T)-0x1.fffffffffffffp1023; }

// Head is one head of one sequence.
template <class T> struct Head {
  const Attention<T>& a;
  i64 head;                  // counts through all sequences
  i64 start, length, shift;  // of the sequence
  u64 seed;

  DEVICE Head(const Attention<T>& a, i64 head) : a(a), head(head) {
    length = given(a.lengths, a.keys), start = given(a.starts, 0), shift = a.shift + given(a.offsets, 0);
    seed = a.key ? dropout_seed(a.key, a.salt) : 0;
  }

  DEVICE i64 given(const Indices& indices, i64 otherwise) const {
    return indices.data ? max(indices.checked(head / a.heads, a.keys + 1), (i64)0) : otherwise;
  }

  template <class E> DEVICE Rows<E> within(Headed<E> all, i64 which, i64 rows) const {
    return {all.data + head / a.heads * all.sequence + which * all.head, all.row, rows};
  }
  template <class E> DEVICE Rows<E> of_queries(Headed<E> all) const { return within(all, head % a.heads, a.queries); }
  template <class E> DEVICE Rows<E> of_group(Headed<E> all, i64 rows) const {
    return within(all, head % a.heads / (a.heads / a.groups), rows);
  }
  DEVICE Rows<const T> of_keys(Headed<const T> all) const { return of_group(all, length); }

  // The keys that a query sees.
  DEVICE i64 first_key(i64 query) const { return max(start, query + shift - a.behind); }
  DEVICE i64 end_of_keys(i64 query) const { return min(length, query + 1 + shift + a.ahead); }

  DEVICE bool sees(i64 query, i64 key) const {
    return query < a.queries && key >= first_key(query) && key < end_of_keys(query);
  }
  DEVICE i64 in_bias(i64 query, i64 key) const {
    const i64* s = a.bias_strides;
    return head / a.heads * s[0] + head % a.heads * s[1] + query * s[2] + key * s[3];
  }
  // score returns that of a product, which is -Inf if the key is hidden.
  DEVICE T score(T product, i64 query, i64 key) const {
    if (!sees(query, key)) return minus_infinity<T>();
    if (!a.bias) return product;
    const T bias = a.bias[in_bias(query, key)];
    return bias == minus_infinity<T>() ? bias : product * (T)a.scale + bias;
  }
  // weight is a score's share of the softmax, as a multiple of the top score's.
  DEVICE T weight(T score, T top) const { return exp((score - top) * (T)a.sharpness); }

  DEVICE T* softmax(int which, i64 query) const { return a.softmax + (2 * head + which) * a.queries + query; }
  DEVICE T kept(i64 query, i64 key) const {
    return !a.key ? 1 : dropout_keeps(seed, (head * a.keys + key) * a.queries + query, a.threshold) ? (T)a.boost : 0;
  }
};
