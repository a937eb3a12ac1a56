// Grid sampling. A thread finds the taps of one point, and applies them to a few channels.
#include "sums.cuh"

enum Interpolation { TWO_TAPS, NEAREST_TAP, FOUR_TAPS };
enum Outside { ZEROS, REFLECT, BORDER };

struct GridAxis {
  i64 length, order;
  double low, half;
  i64 taps, first;
  double weights[4][4];
};

struct GridGeometry {
  i64 how, outside, align_corners, batch, channels, points, rank;
  GridAxis axes[3];
};

// fold_inside brings a position inside its axis, and returns the slope of that map.
template <class T> DEVICE T fold_inside(T& u, const GridAxis& a, i64 outside) {
  const T low = a.low, high = a.low + 2 * a.half, period = 4 * a.half, last = a.length - 1;
  T slope = 1;
  if (outside == REFLECT && period > 0 && (u < low || u > high)) {
    u -= floor((u - low) / period) * period;
    if (u > high) u = 2 * high - u, slope = -1;
  }
  if (u <= 0) return u = 0, 0;
  if (u >= last) return u = last, 0;
  return slope;
}

// AxisTaps is what a point reads along one axis. A position outside is -1.
template <class T> struct AxisTaps {
  int count = 1, length = 1, at[4] = {};
  T weight[4] = {1};

  DEVICE void read(const GridGeometry& g, const GridAxis& a, T coordinate) {
    count = a.taps, length = a.length;
    T u = (coordinate + 1) * (T)a.half + (T)a.low, factor = 1;
    if (g.outside != ZEROS && g.how != FOUR_TAPS) {
      const T slope = fold_inside(u, a, g.outside);
      for (i64 i = 0; i < a.order; i++) factor *= slope;
    }
    const T whole = g.how == NEAREST_TAP ? rint(u) : floor(u), t = g.how == NEAREST_TAP ? 0 : u - whole;
    for (int k = 0; k < count; k++) {
      const double* w = a.weights[k];
      weight[k] = ((((T)w[3] * t + (T)w[2]) * t + (T)w[1]) * t + (T)w[0]) * factor;
      T position = whole + (T)(a.first + k);
      if (g.outside != ZEROS && g.how == FOUR_TAPS) fold_inside(position, a, g.outside);
      at[k] = position >= 0 && position < (T)length ? (int)position : -1;
    }
  }
};

// PointTaps is what a point reads in a plane. An image has a first axis of length 1.
template <class T> struct PointTaps {
  AxisTaps<T> axes[3];

  DEVICE PointTaps(const GridGeometry& g, const T* point) {
    for (int a = 0; a < g.rank; a++) axes[3 - g.rank + a].read(g, g.axes[a], point[g.rank - 1 - a]);
  }

  // each calls visit with the offset, or -1 outside, and the weight of every tap.
  template <class Visit> DEVICE void each(Visit visit) const {
    const AxisTaps<T>&z = axes[0], &y = axes[1], &x = axes[2];
    for (int i = 0; i < z.count; i++)
      for (int j = 0; j < y.count; j++)
        for (int k = 0; k < x.count; k++) {
          const bool inside = (z.at[i] | y.at[j] | x.at[k]) >= 0;
          visit(inside ? (z.at[i] * y.length + y.at[j]) * x.length + x.at[k] : -1, z.weight[i] * y.weight[j] * x.weight[k]);
        }
  }
};

// each_sample calls visit with the taps, the plane and the place in Y of every sample. A thread has `run` channels.
template <class T, class Visit> DEVICE void each_sample(const GridGeometry& g, const T* grid, i64 run, Visit visit) {
  const i64 runs = (g.channels + run - 1) / run;
  FOR_EACH(i, g.batch * runs * g.points) {
    const i64 point = i % g.points, first = i / g.points % runs * run, image = i / g.points / runs;
    const PointTaps<T> taps(g, grid + (image * g.points + point) * g.rank);
    for (i64 c = first; c < at_most(first + run, g.channels); c++) {
      const i64 plane = image * g.channels + c;
      visit(taps, plane, plane * g.points + point);
    }
  }
}

template <class T> DEVICE void grid_sample(T* y, const T* x, const T* grid, const GridGeometry& g, i64 size, i64 run) {
  each_sample(g, grid, run, [&](const PointTaps<T>& taps, i64 plane, i64 sample) {
    T sum = 0;
    taps.each([&](int at, T weight) { sum += (at < 0 ? 0 : x[plane * size + at]) * weight; });
    y[sample] = sum;
  });
}
FLOAT_KERNELS(grid_sample)

template <class T>
DEVICE void grid_sample_grad(const Sums<T>& dx, const T* dy, const T* grid, const GridGeometry& g, i64 size, i64 run) {
  each_sample(g, grid, run, [&](const PointTaps<T>& taps, i64 plane, i64 sample) {
    taps.each([&](int at, T weight) {
      if (at >= 0) dx.add(plane * size + at, dy[sample] * weight);
    });
  });
}
FLOAT_KERNELS(grid_sample_grad)
