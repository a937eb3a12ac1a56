#pragma once
#include "common.cuh"

// to_bfloat16 rounds to the nearest, and a tie to even.
DEVICE u16 to_bfloat16(float x) {
  const u32 bits = __float_as_int(x);
  return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
