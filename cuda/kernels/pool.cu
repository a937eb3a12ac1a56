// Pooling and resampling. A plane has fewer than 2^31 elements, so positions within one are 32-bit.
// A pool's gradient has two kernels. One adds into zeros atomically, which repeats only where no windows overlap.
// The other has each input gather from its windows.
#include "sums.cuh"
#include "window.cuh"

// each_output calls prepare(o) once for a position o in the output's planes, and what that returns
// for several planes. `lanes` neighbouring threads, 1 or WARP, share each call.
template <class Prepare> DEVICE void each_output(const i64 (&size)[AXES], i64 planes, i64 slots, int lanes, Prepare prepare) {
  const i64 plane = volume(size);
  FOR_EACH(thread, slots * plane * lanes) {
    const i64 item = lanes == 1 ? thread : thread / WARP, slot = item / plane;
    const u32 position = item - slot * plane;
    u32 o[AXES];
    unravel(position, size, o);
    const auto visit = prepare(o);
#pragma unroll 1
    for (i64 p = slot; p < planes; p += slots) visit(p, p * plane + position);
  }
}

// PoolGeometry is `pooling` and then `spread` in pool.go.
struct PoolGeometry : Window {
  i64 planes, adaptive, slots, lanes;
};

// Taps is kernel.Taps along all axes.
struct Taps {
  int first, count[AXES], step[AXES], padded, lanes;

  DEVICE Taps(const PoolGeometry& g, const u32 (&o)[AXES]) : first(0), padded(1), lanes(g.lanes) {
    u32 apart = 1;
#pragma unroll
    for (int a = AXES - 1; a >= 0; a--) {
      i64 start;
      if (g.adaptive) {
        start = o[a] * g.in[a] / g.out[a];
        padded *= count[a] = ((o[a] + 1) * g.in[a] + g.out[a] - 1) / g.out[a] - start;
      } else {
        const i64 d = g.dilation[a];
        start = o[a] * g.stride[a] - g.pad_begin[a];
        const auto before = [&](i64 limit) {
          const i64 room = max(limit - start + d - 1, 0LL);
          return min(d == 1 ? room : room / d, g.kernel[a]);
        };
        const i64 skipped = before(0);
        count[a] = before(g.in[a]) - skipped;
        padded *= before(g.in[a] + g.pad_end[a]);
        start += skipped * d;
      }
      first += (u32)start * apart;
      step[a] = (u32)g.dilation[a] * apart;
      apart *= g.in[a];
    }
  }

  DEVICE int divisor(bool count_pad) const { return max(count_pad ? padded : volume(count), 1); }

  // each calls visit with this thread's share of the positions in the plane, in ascending order.
  template <class Visit> DEVICE void each(Visit visit) const {
    if (lanes == 1) {
#pragma unroll 1
      for (int z = 0; z < count[0]; z++)
#pragma unroll 1
        for (int y = 0; y < count[1]; y++)
#pragma unroll 2
          for (int x = 0; x < count[2]; x++) visit(first + z * step[0] + y * step[1] + x * step[2]);
      return;
    }
#pragma unroll 1
    for (u32 tap = threadIdx.x % WARP; tap < (u32)volume(count); tap += WARP) {
      u32 t[AXES];
      unravel(tap, count, t);
      visit(first + t[0] * step[0] + t[1] * step[1] + t[2] * step[2]);
    }
  }
};

template <class Visit> DEVICE void each_window(const PoolGeometry& g, Visit visit) {
  each_output(g.out, g.planes, g.slots, g.lanes, [&](const u32 (&o)[AXES]) {
    return [&, taps = Taps(g, o)](i64 p, i64 i) { visit(taps, p * volume(g.in), i); };
  });
}

// Candidate is an element and its position, which is NONE before the first.
template <class T> struct Candidate {
  static constexpr u32 NONE = ~0u;
  T value;
  u32 at;

  static DEVICE Candidate better(Candidate a, Candidate b) {
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    return a.value == b.value || (a_nan && b_nan) ? (a.at < b.at ? a : b) : a.value > b.value || a_nan ? a : b;
  }
};

template <class T> DEVICE void max_pool(T* y, u32* winners, const T* x, const PoolGeometry& g) {
  each_window(g, [&](const Taps& taps, i64 plane, i64 i) {
    Candidate<T> best = {minus_infinity<T>(), Candidate<T>::NONE};
    taps.each([&](u32 at) { best = Candidate<T>::better(best, {__ldg(x + plane + at), at}); });
    if (g.lanes > 1) best = warp_reduce(best, [](Candidate<T> a, Candidate<T> b) { return Candidate<T>::better(a, b); });
    if (g.lanes > 1 && threadIdx.x % WARP != 0) return;
    y[i] = best.value;
    if (winners) winners[i] = best.at;
  });
}
FLOAT_KERNELS(max_pool)

template <class T> DEVICE void max_pool_grad(T* dx, const T* dy, const int* winners, i64 n, i64 in_plane, i64 out_plane) {
  FOR_EACH(i, n) {
    const int at = winners[i];
    const T grad = dy[i];
    if (at >= 0) atomicAdd(dx + i / out_plane * in_plane + at, grad);
  }
}
FLOAT_KERNELS(max_pool_grad)

template <class T> DEVICE void avg_pool(T* y, const T* x, i64 count_pad, const PoolGeometry& g) {
  each_window(g, [&](const Taps& taps, i64 plane, i64 i) {
    double sum = 0;
    taps.each([&](u32 at) { sum += __ldg(x + plane + at); });
    if (g.lanes > 1) sum = warp_reduce(sum, [](double a, double b) { return a + b; });
    if (g.lanes == 1 || threadIdx.x % WARP == 0) y[i] = (T)sum / taps.divisor(count_pad);
  });
}
FLOAT_KERNELS(avg_pool)

template <class T> DEVICE void avg_pool_grad(T* dx, const T* dy, i64 count_pad, const PoolGeometry& g) {
  each_window(g, [&](const Taps& taps, i64 plane, i64 i) {
    const T share = dy[i] / taps.divisor(count_pad);
    taps.each([&](u32 at) { atomicAdd(dx + plane + at, share); });
  });
}
FLOAT_KERNELS(avg_pool_grad)

// Covering is the outputs whose windows span one input. With dilation, some of them step over it.
struct Covering {
  u32 at = 0, input[AXES], first[AXES], end[AXES];

  DEVICE Covering(const PoolGeometry& g, const u32 (&i)[AXES]) {
#pragma unroll
    for (int a = 0; a < AXES; a++) {
      at = at * g.in[a] + (input[a] = i[a]);
      if (g.adaptive) {
        first[a] = i[a] * g.out[a] / g.in[a];
        end[a] = ((i[a] + 1) * g.out[a] + g.in[a] - 1) / g.in[a];
      } else {
        const i64 padded = i[a] + g.pad_begin[a], earliest = max(padded - (g.kernel[a] - 1) * g.dilation[a], 0LL);
        first[a] = min((earliest + g.stride[a] - 1) / g.stride[a], g.out[a]);
        end[a] = min(padded / g.stride[a] + 1, g.out[a]);
      }
    }
  }

  DEVICE bool is_tap_of(const PoolGeometry& g, const u32 (&o)[AXES]) const {
    bool tap = true;
#pragma unroll
    for (int a = 0; a < AXES; a++)
      if (g.dilation[a] > 1) tap &= (input[a] + g.pad_begin[a] - o[a] * g.stride[a]) % g.dilation[a] == 0;
    return tap;
  }
};

// gather_windows sets each input to the sum of share(covering, o, place in dy) over its windows, in their order.
template <class T, class Share> DEVICE void gather_windows(T* dx, const PoolGeometry& g, Share share) {
  each_output(g.in, g.planes, g.slots, 1, [&](const u32 (&input)[AXES]) {
    return [&, c = Covering(g, input)](i64 p, i64 i) {
      T sum = 0;
      u32 o[AXES];
#pragma unroll 1
      for (o[0] = c.first[0]; o[0] < c.end[0]; o[0]++)
#pragma unroll 1
        for (o[1] = c.first[1]; o[1] < c.end[1]; o[1]++)
#pragma unroll 1
          for (o[2] = c.first[2]; o[2] < c.end[2]; o[2]++)
            sum += share(c, o, ((p * g.out[0] + o[0]) * g.out[1] + o[1]) * g.out[2] + o[2]);
      dx[i] = sum;
    };
  });
}

template <class T> DEVICE void max_pool_gather(T* dx, const T* dy, const u32* winners, const PoolGeometry& g) {
  gather_windows(dx, g, [&](const Covering& c, const u32 (&)[AXES], i64 y) -> T { return winners[y] == c.at ? dy[y] : 0; });
}
FLOAT_KERNELS(max_pool_gather)

template <class T> DEVICE void avg_pool_gather(T* dx, const T* dy, i64 count_pad, const PoolGeometry& g) {
  gather_windows(dx, g, [&](const Covering& c, const u32 (&o)[AXES], i64 y) -> T {
    return c.is_tap_of(g, o) ? dy[y] / Taps(g, o).divisor(count_pad) : 0;
  });
}
FLOAT_KERNELS(avg_pool_gather)

enum Sampling { REFLECT, REPLICATE, CIRCULAR, REVERSE, NEAREST, LINEAR, CORNERS };

// ResampleGeometry is kernel.ResampleGeometry, and then the slots of `spread` in pool.go.
struct ResampleGeometry {
  i64 sampling, planes, in[AXES], out[AXES], shift[AXES], slots;

  // source is Source: it returns the first input, and the weight of the next as a fraction.
  __device__ __noinline__ u32 source(i64 n, i64 m, i64 shift, i64 o, double& next) const {
    i64 numerator = o - shift, denominator = 1;
    if (sampling == REFLECT || sampling == CIRCULAR) {
      const i64 period = sampling == CIRCULAR ? n : max(2 * (n - 1), 1LL), p = (numerator % period + period) % period;
      numerator = sampling == CIRCULAR ? p : min(p, period - p);
    }
    if (sampling == REVERSE) numerator = n - 1 - o;
    if (sampling == NEAREST) numerator = o * n / m;
    if (sampling == LINEAR) numerator = (2 * o + 1) * n - m, denominator = 2 * m;
    if (sampling == CORNERS) numerator = o * (n - 1), denominator = max(m - 1, 1LL);
    numerator = min(max(numerator, 0LL), (n - 1) * denominator);
    next = (double)(numerator % denominator) / denominator;
    return numerator / denominator;
  }
};

// Corners is the one to eight inputs that an output reads.
template <class Weight> struct Corners {
  u32 first = 0, step[AXES];
  Weight next[AXES];

  DEVICE Corners(const ResampleGeometry& g, const u32 (&o)[AXES]) {
    u32 apart = 1;
#pragma unroll
    for (int a = AXES - 1; a >= 0; a--) {
      double share;
      first += g.source(g.in[a], g.out[a], g.shift[a], o[a], share) * apart;
      next[a] = share, step[a] = apart, apart *= g.in[a];
    }
  }

  template <class Visit> DEVICE void each(Visit visit) const {
    const auto weight = [&](int a, int far) { return far ? next[a] : 1 - next[a]; };
    for (int z = 0; z <= (next[0] != 0); z++)
      for (int y = 0; y <= (next[1] != 0); y++)
        for (int x = 0; x <= (next[2] != 0); x++) visit(first + z * step[0] + y * step[1] + x, weight(0, z) * weight(1, y) * weight(2, x));
  }
};

template <class Weight, class Visit> DEVICE void each_sample(const ResampleGeometry& g, Visit visit) {
  each_output(g.out, g.planes, g.slots, 1, [&](const u32 (&o)[AXES]) {
    return [&, corners = Corners<Weight>(g, o)](i64 p, i64 i) { visit(corners, p * volume(g.in), i); };
  });
}

// pick resamples without interpolation, so it only moves elements.
template <class T> DEVICE void pick(T* y, const T* x, const ResampleGeometry& g) {
  each_sample<float>(g, [&](const Corners<float>& corners, i64 plane, i64 i) { y[i] = x[plane + corners.first]; });
}
KERNEL(pick_uint32, BLOCK, pick<u32>)
KERNEL(pick_uint64, BLOCK, pick<u64>)
KERNEL(pick_complex128, BLOCK, pick<u128>)

template <class T> DEVICE void interpolate(T* y, const T* x, const ResampleGeometry& g) {
  each_sample<T>(g, [&](const Corners<T>& corners, i64 plane, i64 i) {
    T sum = 0;
    corners.each([&](u32 at, T weight) { sum += weight * __ldg(x + plane + at); });
    y[i] = sum;
  });
}
FLOAT_KERNELS(interpolate)

template <class T> DEVICE void resample_grad(const Sums<T>& dx, const T* dy, const ResampleGeometry& g) {
  each_sample<T>(g, [&](const Corners<T>& corners, i64 plane, i64 i) {
    const T grad = dy[i];
    corners.each([&](u32 at, T weight) { dx.add(plane + at, weight * grad); });
  });
}
FLOAT_KERNELS(resample_grad)
