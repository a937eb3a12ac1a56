// Element-wise gather and scatter: a thread for each index, with atomics where they meet in a cell.
#include "index.cuh"
#include "sums.cuh"

enum Combine { NONE, SUM, PROD, MEAN, MAX, MIN };

// Cells is kernel.Lines as one space in the order of the index, whose second strides are 0 along the axis.
struct Cells {
  Indices indices;
  i64 n, rows, stride;
  i64 length, inner, owners;  // the axis in the index, and the threads of a line in `each`: 0 or a power of two
  Strided space;

  // of returns the cell that a position of the index names, or -1 if the index there is bad.
  DEVICE i64 of(i64 position) const {
    i64 same, line;
    space.locate(position, same, line);
    const i64 row = indices.checked(position, rows);
    return row < 0 ? -1 : line + row * stride;
  }

  // each calls visit with every good position and its cell. With owners, one thread has all positions of a cell, in order.
  template <class Visit> DEVICE void each(Visit visit) const {
    const i64 lines = n / length;
    FOR_EACH(thread, owners ? lines * owners : n) {
      i64 position = thread, owner = 0;
      if (owners) {
        const i64 line = thread % lines;
        owner = thread / lines, position = line / inner * length * inner + line % inner;
      }
      for (i64 left = owners ? length : 1; left > 0; left--, position += inner) {
        if (owners && (indices[position] & (owners - 1)) != owner) continue;
        const i64 cell = of(position);
        if (cell >= 0) visit(position, cell);
      }
    }
  }
};

// Source is an array shaped like the index, if step is 1, or one element, if it is 0.
template <class T> struct Source {
  const T* data;
  i64 step;
  DEVICE T operator[](i64 position) const { return data[position * step]; }
};

template <class T> DEVICE void gather(T* dst, const T* x, const Cells& cells) {
  generate(dst, cells.n, [&](i64 i) {
    const i64 cell = cells.of(i);
    return cell < 0 ? T{} : x[cell];
  });
}
WORD_KERNELS(gather)

// update_in replaces the element p of a word by change(*p), atomically.
template <class Word, class T, class Change> DEVICE void update_in(Word* word, T* p, Change change) {
  constexpr int PARTS = sizeof(Word) / sizeof(T);
  union { Word bits; T parts[PARTS]; } next = {*word};
  const int part = PARTS == 1 ? 0 : p - (T*)word;
  for (;;) {
    const Word seen = next.bits;
#pragma unroll
    for (int j = 0; j < PARTS; j++)
      if (j == part) next.parts[j] = change(next.parts[j]);
    if (next.bits == seen || (next.bits = atomicCAS(word, seen, next.bits)) == seen) return;
  }
}

template <class T, class Change> DEVICE void update(T* p, Change change) {
  if constexpr (sizeof(T) == 8) update_in((u64*)p, p, change);
  else update_in((u32*)((u64)p & ~3ull), p, change);
}

template <class T> DEVICE void add_to(T* p, T value) {
  if constexpr (sizeof(T) < 4) update(p, [=](T old) { return (T)(old + value); });
  else atomicAdd(p, value);
}
DEVICE void add_to(i64* p, i64 value) { atomicAdd((u64*)p, (u64)value); }

// extreme does not depend on the order of its operands: it has one NaN, and counts -0 as less than 0.
template <class T> DEVICE T extreme(T a, T b, bool largest) {
  if (a != a || b != b) return (T)__int_as_float(0x7fc00000);
  if (a == 0 && b == 0) return (bool)signbit((float)a) == largest ? b : a;
  return (largest ? b > a : b < a) ? b : a;
}

// scatter_reduce combines src into dst. For a mean it sums, and counts in tally.
template <class T> DEVICE void scatter_reduce(T* dst, Source<T> src, const Cells& cells, i64 combine, u64* tally) {
  cells.each([&](i64 i, i64 cell) {
    const T value = src[i];
    if (combine == MEAN) atomicAdd(tally + cell, 1ull);
    if (combine == SUM || combine == MEAN) add_to(dst + cell, value);
    else update(dst + cell, [=](T old) { return combine == PROD ? (T)(old * value) : extreme(old, value, combine == MAX); });
  });
}
FLOAT_KERNELS(scatter_reduce)
KERNEL(scatter_reduce_uint8, BLOCK, scatter_reduce<u8>)
KERNEL(scatter_reduce_uint16, BLOCK, scatter_reduce<u16>)
KERNEL(scatter_reduce_uint32, BLOCK, scatter_reduce<u32>)
KERNEL(scatter_reduce_int32, BLOCK, scatter_reduce<int>)
KERNEL(scatter_reduce_int64, BLOCK, scatter_reduce<i64>)

// scatter_sum is scatter_reduce for a sum of floats along long lines. tally may be null.
template <class T> DEVICE void scatter_sum(const Sums<T>& dst, Source<T> src, const Cells& cells, u64* tally) {
  cells.each([&](i64 i, i64 cell) {
    if (tally && dst.pass != EXPONENTS) atomicAdd(tally + cell, 1ull);
    dst.add(cell, src[i]);
  });
}
FLOAT_KERNELS(scatter_sum)

template <class T> DEVICE void scatter_divide(T* dst, const u64* tally, i64 n) {
  generate(dst, n, [=](i64 cell) { return dst[cell] / (T)(tally[cell] + 1); });
}
FLOAT_KERNELS(scatter_divide)

// mark_last leaves in each cell of tally 1 + the last position that names it.
DEVICE void mark_last(u64* tally, const Cells& cells) {
  FOR_EACH(i, cells.n) {
    const i64 cell = cells.of(i);
    if (cell >= 0) atomicMax(tally + cell, (u64)i + 1);
  }
}
KERNEL(scatter_mark_last, BLOCK, mark_last)

template <class T> DEVICE void scatter_last(T* dst, Source<T> src, const Cells& cells, const u64* tally) {
  FOR_EACH(i, cells.n) {
    const i64 cell = cells.of(i);
    if (cell >= 0 && tally[cell] == (u64)i + 1) dst[cell] = src[i];
  }
}
WORD_KERNELS(scatter_last)

// Backward is the arguments of the three launches of the gradient. For each cell, tally holds the
// last position (NONE) or counts the sources (MEAN), those that tie (MAX, MIN) or those that are
// zero (PROD). Until the last launch of a product, dx holds the product of the other sources.
template <class T> struct Backward {
  T *dx, *dsrc;
  const T *x, *y, *dy;
  u64* tally;
  i64 combine;
  Source<T> src;

  DEVICE T share(i64 cell) const { return dy[cell] / (T)(tally[cell] + (combine == MEAN || x[cell] == y[cell])); }
};

template <class T> DEVICE void scatter_tally(const Backward<T>& b, const Cells& cells) {
  cells.each([&](i64 i, i64 cell) {
    const T value = b.src[i];
    if (b.combine == PROD && value != 0) update(b.dx + cell, [=](T old) { return old * value; });
    else if (b.combine == PROD || b.combine == MEAN || value == b.y[cell]) atomicAdd(b.tally + cell, 1ull);
  });
}
FLOAT_KERNELS(scatter_tally)

template <class T> DEVICE void scatter_grad_src(const Backward<T>& b, const Cells& cells) {
  generate(b.dsrc, cells.n, [&](i64 i) -> T {
    const i64 cell = cells.of(i);
    if (cell < 0) return 0;
    const T value = b.src[i];
    switch (b.combine) {
      case NONE: return b.tally[cell] == (u64)i + 1 ? b.dy[cell] : 0;
      case MEAN: return b.share(cell);
      case PROD: return b.dy[cell] * b.x[cell] * (value == 0 ? b.dx[cell] : b.dx[cell] / value) * (b.tally[cell] == (value == 0));
    }
    return b.share(cell) * (value == b.y[cell]);
  });
}
FLOAT_KERNELS(scatter_grad_src)

template <class T> DEVICE void scatter_grad_x(const Backward<T>& b, i64 n) {
  generate(b.dx, n, [&](i64 cell) -> T {
    switch (b.combine) {
      case NONE: return b.tally[cell] ? 0 : b.dy[cell];
      case MEAN: return b.share(cell);
      case PROD: return b.dy[cell] * b.dx[cell] * (b.tally[cell] == 0);
    }
    return b.share(cell) * (b.x[cell] == b.y[cell]);
  });
}
FLOAT_KERNELS(scatter_grad_x)
