// Conversions between all element types, and exact comparisons, choices, reductions and arithmetic of integers and bools.
// Memory sets their pace, so one kernel serves all types, by a switch that every thread takes alike.
#include "bfloat16.cuh"
#include "index.cuh"

// The kinds that no index has, from the host's `kindOf`. WIDE is a Wide in scratch memory.
enum { BOOL = 1, COMPLEX64 = 15, COMPLEX128, FLOAT16 = 32, BFLOAT16, WIDE };

DEVICE bool is_unsigned_64(i64 kind) { return kind == UINT || kind == UINT64 || kind == UINTPTR; }

// load_bits returns a bool or an integer of any kind, extended to 64 bits.
DEVICE i64 load_bits(const void* data, i64 kind, i64 i) {
  if (kind == INT8) return ((const signed char*)data)[i];
  if (kind == INT16) return ((const short*)data)[i];
  return load_integer(data, kind == BOOL ? (i64)UINT8 : kind, i);
}

DEVICE void store_bits(void* data, i64 kind, i64 i, i64 value) {
  store_integer(data, kind == BOOL || kind == INT8 ? (i64)UINT8 : kind == INT16 ? (i64)UINT16 : kind, i, value);
}

DEVICE float from_float16(u32 half) {
  const u32 sign = half >> 15 << 31, rest = half & 0x7fff;
  if (rest >= 0x7c00) return __int_as_float(sign | 0x7f800000 | rest << 13);
  if (rest < 0x400) return __int_as_float(sign | __float_as_int(rest * 0x1p-24f));
  return __int_as_float(sign | ((rest << 13) + (112 << 23)));
}

// to_float16 rounds to the nearest, and a tie to even.
DEVICE u16 to_float16(float x) {
  const u32 bits = __float_as_int(x), sign = bits >> 31 << 15, rest = bits & 0x7fffffff;
  if (rest > 0x7f800000) return sign | 0x7e00 | (rest >> 13 & 0x3ff);
  if (rest >= 0x47800000) return sign | 0x7c00;
  if (rest < 0x38800000) return sign | (__float_as_int(__int_as_float(rest) + 0.5f) & 0x7ff);  // the last place of 0.5 is 2^-24
  return sign | (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
}

template <class T> DEVICE void store_number(void* data, i64 kind, i64 i, T value, T imaginary = 0) {
  switch (kind) {
    case BOOL: ((u8*)data)[i] = value != 0 || imaginary != 0; return;
    case FLOAT16: ((u16*)data)[i] = to_float16(value); return;
    case BFLOAT16: ((u16*)data)[i] = to_bfloat16(value); return;
    case FLOAT32: ((float*)data)[i] = value; return;
    case FLOAT64: ((double*)data)[i] = value; return;
    case COMPLEX64: ((float*)data)[2 * i] = value, ((float*)data)[2 * i + 1] = imaginary; return;
    case COMPLEX128: ((double*)data)[2 * i] = value, ((double*)data)[2 * i + 1] = imaginary; return;
  }
  store_bits(data, kind, i, is_unsigned_64(kind) && value > 0 ? (i64)(u64)value : (i64)value);
}

DEVICE void convert_numbers(void* dst, i64 dst_kind, const void* src, i64 src_kind, i64 n) {
  const u16* halves = (const u16*)src;
  const float* floats = (const float*)src;
  const double* doubles = (const double*)src;
  FOR_EACH(i, n) {
    if (src_kind == FLOAT32) store_number(dst, dst_kind, i, floats[i]);
    else if (src_kind == FLOAT64) store_number(dst, dst_kind, i, doubles[i]);
    else if (src_kind == FLOAT16) store_number(dst, dst_kind, i, from_float16(halves[i]));
    else if (src_kind == BFLOAT16) store_number(dst, dst_kind, i, __int_as_float((u32)halves[i] << 16));
    else if (src_kind == COMPLEX64) store_number(dst, dst_kind, i, floats[2 * i], floats[2 * i + 1]);
    else if (src_kind == COMPLEX128) store_number(dst, dst_kind, i, doubles[2 * i], doubles[2 * i + 1]);
    else if (is_unsigned_64(src_kind)) store_number(dst, dst_kind, i, ((const u64*)src)[i]);
    else store_number(dst, dst_kind, i, load_bits(src, src_kind, i));
  }
}
KERNEL(convert, BLOCK, convert_numbers)

// Wide is a signed integer of 128 bits. It holds every integer, and no array's sum overflows it.
struct Wide {
  u64 low;
  i64 high;

  DEVICE bool operator<(Wide b) const { return high != b.high ? high < b.high : low < b.low; }
  DEVICE Wide operator+(Wide b) const { return {low + b.low, high + b.high + (low + b.low < low)}; }

  // over divides the sum of n terms by n, towards zero. n is below 2^48, so 16 bits fit beside a remainder.
  DEVICE i64 over(u64 n) const {
    const Wide size = high < 0 ? Wide{~low, ~high} + Wide{1, 0} : *this;
    u64 quotient = 0, remainder = size.high;
    for (int shift = 48; shift >= 0; shift -= 16) {
      remainder = remainder << 16 | (size.low >> shift & 0xffff);
      quotient = quotient << 16 | remainder / n;
      remainder %= n;
    }
    return high < 0 ? -quotient : quotient;
  }
};

DEVICE Wide load_wide(const void* data, i64 kind, i64 i) {
  if (kind == WIDE) return ((const Wide*)data)[i];
  const i64 bits = load_bits(data, kind, i);
  return {(u64)bits, bits < 0 && !is_unsigned_64(kind) ? -1 : 0};
}

// Rounded is a number as its nearest double, and what that rounding left out.
struct Rounded { double nearest, rest; };

DEVICE Rounded load_rounded(const void* data, i64 kind, i64 i) {
  if (kind == FLOAT64) return {((const double*)data)[i], 0};
  const Wide x = load_wide(data, kind, i);
  const double high = (x.high * (1ll << 32) + (i64)(x.low >> 32)) * 0x1p32, low = (u32)x.low, nearest = high + low;
  return {nearest, high - nearest + low};
}

// compare_numbers sets dst to the bit of `holds` for the order of a and b: less, equal, greater or none.
DEVICE void compare_numbers(void* dst, i64 dst_kind, const void* a, i64 a_kind, const void* b, i64 b_kind, i64 n, i64 holds) {
  FOR_EACH(i, n) {
    int order;
    if (a_kind == FLOAT64 || b_kind == FLOAT64) {
      const Rounded p = load_rounded(a, a_kind, i), q = load_rounded(b, b_kind, i);
      const double x = p.nearest == q.nearest ? p.rest : p.nearest, y = p.nearest == q.nearest ? q.rest : q.nearest;
      order = x < y ? 0 : x == y ? 1 : x > y ? 2 : 3;
    } else {
      const Wide x = load_wide(a, a_kind, i), y = load_wide(b, b_kind, i);
      order = x < y ? 0 : y < x ? 2 : 1;
    }
    store_bits(dst, dst_kind, i, holds >> order & 1);
  }
}
KERNEL(compare, BLOCK, compare_numbers)

template <class T> DEVICE void choose(T* dst, const u8* condition, const T* yes, const T* no, i64 n) {
  generate(dst, n, [=](i64 i) { return condition[i] ? yes[i] : no[i]; });
}
WORD_KERNELS(choose)

// The host's `reduction`.
enum { TOTAL, LARGEST, SMALLEST };

// reduce_integers sets dst [outer, parts, inner] to the reductions of interleaved parts of the middle axis of
// x [outer, len, inner]. Unless dst is WIDE, each is divided by divisor.
DEVICE void reduce_integers(void* dst, i64 dst_kind, const void* x, i64 x_kind, i64 outer, i64 len, i64 inner, i64 parts,
                            i64 reduction, i64 divisor) {
  FOR_EACH(i, outer * parts * inner) {
    const i64 step = parts * inner, slab = i / step * len * inner;
    Wide result = load_wide(x, x_kind, slab + i % step);
    for (i64 at = i % step + step; at < len * inner; at += step) {
      const Wide term = load_wide(x, x_kind, slab + at);
      if (reduction == TOTAL) result = result + term;
      else if (reduction == LARGEST ? result < term : term < result) result = term;
    }
    if (dst_kind == WIDE) ((Wide*)dst)[i] = result;
    else store_bits(dst, dst_kind, i, divisor == 1 ? (i64)result.low : result.over(divisor));
  }
}
KERNEL(reduce, BLOCK, reduce_integers)

// first_largest sets each index to the position of the first largest in its row of x [rows, classes].
DEVICE void first_largest(void* index, i64 index_kind, const void* x, i64 x_kind, i64 rows, i64 classes) {
  struct Candidate { Wide value; i64 at; };
  const auto better = [](Candidate a, Candidate b) { return a.value < b.value || (!(b.value < a.value) && b.at < a.at) ? b : a; };
  FOR_EACH_ROW(r, rows) {
    Candidate best = {load_wide(x, x_kind, r * classes), 0};
    FOR_EACH_COLUMN(c, classes) best = better(best, {load_wide(x, x_kind, r * classes + c), c});
    best = row_reduce(best, better);
    if (threadIdx.x == 0) store_bits(index, index_kind, r, best.at);
  }
}
KERNEL(arg_max, BLOCK, first_largest)

// The host's `integerOperators`.
enum { PLUS, MINUS, TIMES, OVER };

// integer_arithmetic is Go's: it wraps, truncates, and reports a zero divisor as a Fault with the least limit.
DEVICE void integer_arithmetic(void* dst, const void* a, const void* b, i64 kind, i64 n, i64 fn, Status* status, const Strided& space) {
  FOR_EACH(i, n) {
    i64 in_a, in_b;
    space.locate(i, in_a, in_b);
    const u64 x = load_bits(a, kind, in_a), y = load_bits(b, kind, in_b);
    u64 result = 0;
    if (fn != OVER) result = fn == PLUS ? x + y : fn == MINUS ? x - y : x * y;
    else if (y == 0) report_fault(status, (u64)b, 0, in_b, -0x7fffffffffffffffll - 1);
    else if (is_unsigned_64(kind)) result = x / y;
    else result = (i64)y == -1 ? -x : (i64)x / (i64)y;
    store_bits(dst, kind, i, result);
  }
}
KERNEL(binary, BLOCK, integer_arithmetic)

// kernel.IntegerOperator.
enum { MAXIMUM, MINIMUM, AND, OR, XOR, SHIFT_LEFT, SHIFT_RIGHT, POWER, FMOD, MOD };

// operate_on_bits takes integers that are extended to 64 bits, and a divisor that is not 0.
DEVICE u64 operate_on_bits(i64 fn, u64 x, u64 y, bool is_signed) {
  const bool x_negative = is_signed && (i64)x < 0, y_negative = is_signed && (i64)y < 0;
  const bool less = x_negative == y_negative ? x < y : x_negative;
  switch (fn) {
    case MAXIMUM: return less ? y : x;
    case MINIMUM: return less ? x : y;
    case AND: return x & y;
    case OR: return x | y;
    case XOR: return x ^ y;
    case SHIFT_LEFT: return y < 64 ? x << y : 0;
    case SHIFT_RIGHT: return x_negative ? ~(y < 64 ? ~x >> y : 0) : y < 64 ? x >> y : 0;
    case POWER: {
      if (y_negative && x != 1 && x != ~0ull) return 0;
      u64 result = 1;
      for (; y > 0; y >>= 1, x *= x) result *= y & 1 ? x : 1;
      return result;
    }
  }
  const u64 size = (x_negative ? -x : x) % (y_negative ? -y : y), rest = x_negative ? -size : size;
  return fn == MOD && rest != 0 && x_negative != y_negative ? rest + y : rest;
}

// integer_operator reports a zero divisor as integer_arithmetic does.
DEVICE void integer_operator(void* dst, const void* a, const void* b, i64 kind, i64 n, i64 fn, Status* status, const Strided& space) {
  FOR_EACH(i, n) {
    i64 in_a, in_b;
    space.locate(i, in_a, in_b);
    const u64 x = load_bits(a, kind, in_a), y = load_bits(b, kind, in_b);
    if (fn >= FMOD && y == 0) report_fault(status, (u64)b, 0, in_b, -0x7fffffffffffffffll - 1);
    else store_bits(dst, kind, i, operate_on_bits(fn, x, y, !is_unsigned_64(kind)));
  }
}
KERNEL(operator_of_integers, BLOCK, integer_operator)
