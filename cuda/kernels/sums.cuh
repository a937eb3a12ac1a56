// Sums of floats whose terms arrive in any order, and whose bits do not depend on that order.
// A first pass finds each cell's largest exponent. A second adds the terms as integers in units of that.
#pragma once
#include "common.cuh"

enum SumsPass { AS_FLOATS, EXPONENTS, AS_INTEGERS };

constexpr int EXPONENT_BIAS = 2048;  // so that 0 marks a cell without terms

// Sums is `sums` in sums.go.
template <class T> struct Sums {
  static constexpr int WORDS = sizeof(T) / 4;  // of a cell
  T* dst;
  u32* exponents;
  u64* words;
  i64 bits;  // that a term may have in a word
  i64 pass;

  DEVICE void add(i64 cell, T term) const {
    if (pass == AS_FLOATS || !isfinite(term)) {  // infinities and NaN give the same in any order
      if (pass != EXPONENTS) atomicAdd(dst + cell, term);
      return;
    }
    if (term == 0) return;
    if (pass == EXPONENTS) {
      int exponent;
      frexp(term, &exponent);
      atomicMax(exponents + cell, (u32)(exponent + EXPONENT_BIAS));
      return;
    }
    T rest = ldexp(term, -unit(cell));
#pragma unroll
    for (int w = 0; w < WORDS; w++) {
      const T whole = rint(rest);
      atomicAdd(words + cell * WORDS + w, (u64)(i64)whole);
      rest = ldexp(rest - whole, (int)bits);
    }
  }

  // unit is the exponent of the last bit in a cell's first word.
  DEVICE int unit(i64 cell) const { return (int)exponents[cell] - EXPONENT_BIAS - (int)bits; }
};
