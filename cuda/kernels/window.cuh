// The geometry of kernel/window.go and kernel/conv.go, and the element types of direct convolution.
#pragma once
#include "common.cuh"

constexpr int AXES = 3;

struct Window {
  i64 in[AXES], out[AXES], kernel[AXES], stride[AXES], dilation[AXES], pad_begin[AXES], pad_end[AXES];
};

struct ConvGeometry : Window {
  i64 batch, in_channels, out_channels, groups;
};

template <class I> DEVICE I volume(const I (&size)[AXES]) { return size[0] * size[1] * size[2]; }

// unravel splits a row-major position in [outer, size...] into `at` and the outer index, which it returns.
template <class I, class Size> DEVICE I unravel(I i, const Size (&size)[AXES], I (&at)[AXES]) {
#pragma unroll
  for (int a = AXES - 1; a >= 0; a--) {
    const I n = size[a], outer = n == 1 ? i : i / n;
    at[a] = i - outer * n;
    i = outer;
  }
  return i;
}

// Place is one of the two halves of an element's position: where a window starts, or where a tap
// lies within it. Its numbers are unsigned and wrap, so a negative one counts as past the end.
template <class U> struct alignas(16) Place {
  U offset, at[AXES];

  // nowhere is outside the array, whatever it is added to.
  static DEVICE Place nowhere() { return {0, {(U)1 << (8 * sizeof(U) - 2), 0, 0}}; }

  template <class Size> static DEVICE Place in_plane(U plane, U z, U y, U x, const Size (&size)[AXES]) {
    return {((plane * (U)size[0] + z) * (U)size[1] + y) * (U)size[2] + x, {z, y, x}};
  }
};

// read returns the element under a tap of a window, or zero for padding.
template <class T, class U> DEVICE T read(const T* __restrict__ data, const U (&size)[AXES], const Place<U>& window, const Place<U>& tap) {
  const bool inside = (window.at[0] + tap.at[0] < size[0]) & (window.at[1] + tap.at[1] < size[1]) & (window.at[2] + tap.at[2] < size[2]);
  return inside ? data[(U)(window.offset + tap.offset)] : T{};
}

// The weight gradient is a product over the batch's output positions. It has a row for each filter
// and a column for each of a filter's weights; the bias is one more column, whose input is always 1.

// column_tap returns the tap that a column reads in a group, and nowhere past the weights.
template <class U> DEVICE Place<U> column_tap(const ConvGeometry& g, U group, U column) {
  const U channels = g.in_channels / g.groups;
  U k[AXES];
  const U c = unravel(column, g.kernel, k);
  if (c >= channels) return Place<U>::nowhere();
  return Place<U>::in_plane(group * channels + c, k[0] * (U)g.dilation[0], k[1] * (U)g.dilation[1], k[2] * (U)g.dilation[2], g.in);
}

// output_window returns the window of one of the batch's output positions, and its offset in channel 0 of y.
template <class U> DEVICE Place<U> output_window(const ConvGeometry& g, U position, U& in_y) {
  U o[AXES];
  const U sample = unravel(position, g.out, o);
  in_y = position + sample * (U)((g.out_channels - 1) * volume(g.out));
#pragma unroll
  for (int a = 0; a < AXES; a++) o[a] = o[a] * (U)g.stride[a] - (U)g.pad_begin[a];
  return Place<U>::in_plane(sample * (U)g.in_channels, o[0], o[1], o[2], g.in);
}

template <class F> struct alignas(2 * sizeof(F)) Complex {
  F re, im;
  DEVICE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  DEVICE Complex operator*(Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
};

// Integers are unsigned here, so that they wrap as Go's do.
#define NUMBER_KERNELS(function)                                \
  FLOAT_KERNELS(function)                                       \
  KERNEL(function##_int32, BLOCK, function<u32>)                \
  KERNEL(function##_int64, BLOCK, function<u64>)                \
  KERNEL(function##_complex64, BLOCK, function<Complex<float>>) \
  KERNEL(function##_complex128, BLOCK, function<Complex<double>>)
