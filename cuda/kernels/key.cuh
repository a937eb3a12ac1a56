// The order in which top-k and sorting rank numbers.
#pragma once
#include "common.cuh"

// key_of orders scores as unsigned numbers: every NaN highest, and the two zeros alike.
template <class T> DEVICE u64 key_of(T score) {
  constexpr u64 SIGN = 1ull << (8 * sizeof(T) - 1), ALL = SIGN - 1 + SIGN;
  if (score != score) return ALL;
  if (score == 0) return SIGN;
  u64 bits;
  if constexpr (sizeof(T) == 4) bits = (u32)__float_as_int(score);
  else bits = __double_as_longlong(score);
  return bits ^ (bits & SIGN ? ALL : SIGN);
}
template <> DEVICE u64 key_of(i64 score) { return (u64)score ^ 1ull << 63; }
template <> DEVICE u64 key_of(u64 score) { return score; }
