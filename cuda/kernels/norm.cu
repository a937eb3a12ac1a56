// Normalisation of rows, and of sets of planes.
#include "pack.cuh"

template <class T> struct Pair { T first, second; };

// own_sum is row_sum, where a row may also be a single thread.
template <class T> DEVICE T own_sum(T value) { return blockDim.x == 1 ? value : row_sum(value); }

// sum_row gives the threads of a row the sum of term(x[c]) along it.
template <class T, class Term> DEVICE T sum_row(const T* x, i64 width, Term term) {
  Total<T> sum;
  in_packs<T>(width, [&](auto kind) {
    typedef decltype(kind) P;
#pragma unroll 8
    FOR_EACH_COLUMN(c, width / P::SIZE) {
      const P pack = ((const P*)x)[c];
      T terms = 0;
#pragma unroll
      for (T value : pack.at) terms += term(value);
      sum += terms;
    }
  }, x);
  return own_sum(sum.value());
}

// measure returns a mean and a standard deviation, where moments(unit) gives the mean and variance of the
// values times unit. That is a power of two, and is 1 unless the squares would overflow or vanish.
template <class T, class Moments> DEVICE Pair<T> measure(double epsilon, Moments moments) {
  constexpr T LARGEST = sizeof(T) == 4 ? 0x1p60 : 0x1p400, UNIT = sizeof(T) == 4 ? 0x1p80 : 0x1p600;
  const Pair<T> plain = moments(T(1));
  const bool huge = !(plain.second <= LARGEST), tiny = plain.second + (T)epsilon < 1 / LARGEST && fabs(plain.first) < 1;
  if (!huge && !tiny) return {plain.first, sqrt(plain.second)};
  const T unit = huge ? 1 / UNIT : UNIT;
  const Pair<T> scaled = moments(unit);
  return {scaled.first / unit, sqrt(scaled.second) / unit};
}

template <class T> DEVICE T scale_of(T deviation, double epsilon) { return 1 / hypot(deviation, sqrt((T)epsilon)); }

// standardised is (x - mean)·scale. Halving keeps the difference finite.
template <class T> DEVICE T standardised(T x, T mean, T scale) { return (x / 2 - mean / 2) * (2 * scale); }

// row_moments gives the threads of a row its mean, or 0 unless centred, and the root mean squared deviation from that.
template <class T> DEVICE Pair<T> row_moments(const T* x, i64 width, bool centred, double epsilon) {
  return measure<T>(epsilon, [&](T unit) -> Pair<T> {
    const T first = x[0] * unit, mean = centred ? first + sum_row(x, width, [&](T value) { return value * unit - first; }) / width : 0;
    return {mean, sum_row(x, width, [&](T value) { return (value * unit - mean) * (value * unit - mean); }) / width};
  });
}

// generate_row sets dst[c] = value(c) along a row. Like generate, it reads ahead even where dst may be an input.
template <class T, class Value> DEVICE void generate_row(T* dst, i64 width, Value value) {
  constexpr int AT_ONCE = 4;
  for (i64 first = threadIdx.x; first < width; first += AT_ONCE * blockDim.x) {
    T values[AT_ONCE];
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++) values[j] = first + j * blockDim.x < width ? value(first + j * blockDim.x) : 0;
#pragma unroll
    for (int j = 0; j < AT_ONCE; j++)
      if (first + j * blockDim.x < width) dst[first + j * blockDim.x] = values[j];
  }
}

// map_row sets dst[c] = value(a[c], b[c], d[c]) along a row, where a null b or d gives 0 and a null dst takes
// nothing. start is a multiple of width. It reads ahead, in packs, even where dst may be an input.
template <class T, class Value> DEVICE void map_row(T* dst, const T* a, const T* b, const T* d, i64 start, i64 width, Value value) {
  in_packs<T>(width, [&](auto kind) {
    typedef decltype(kind) P;
    constexpr int AT_ONCE = 4;
    const i64 end = (start + width) / P::SIZE;
    for (i64 first = start / P::SIZE + threadIdx.x; first < end; first += AT_ONCE * blockDim.x) {
      P as[AT_ONCE] = {}, bs[AT_ONCE] = {}, ds[AT_ONCE] = {};
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) {
        const i64 i = first + j * blockDim.x;
        if (i < end) as[j] = ((const P*)a)[i];
        if (i < end && b) bs[j] = ((const P*)b)[i];
        if (i < end && d) ds[j] = ((const P*)d)[i];
      }
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) {
        const i64 i = first + j * blockDim.x;
        if (i >= end) break;
#pragma unroll
        for (int e = 0; e < P::SIZE; e++) as[j].at[e] = value(as[j].at[e], bs[j].at[e], ds[j].at[e]);
        if (dst) ((P*)dst)[i] = as[j];
      }
    }
  }, dst, a, b, d);
}

// NormRows is kernel.NormRows.
template <class T> struct NormRows {
  const T *x, *weight;
  Pair<T>* moments;
  i64 width;
  double epsilon;
  i64 rms;
};

template <class T> DEVICE void row_norm(const NormRows<T>& k, i64 rows, T* y, const T* bias) {
  FOR_EACH_ROW(r, rows) {
    const T* x = k.x + r * k.width;
    const Pair<T> moments = row_moments(x, k.width, !k.rms, k.epsilon);
    const T mean = moments.first, scale = scale_of(moments.second, k.epsilon);
    if (threadIdx.x == 0) k.moments[r] = {mean, scale};
    generate_row(y + r * k.width, k.width, [&](i64 c) { return standardised(x[c], mean, scale) * k.weight[c] + bias[c]; });
  }
}
FLOAT_KERNELS(row_norm)

// row_norm_terms sets row p of the two arrays [parts, width] to the terms of rows p, p + parts, ...
template <class T>
DEVICE void row_norm_terms(const NormRows<T>& k, i64 rows, i64 parts, T* __restrict__ dweight, T* __restrict__ dbias, const T* __restrict__ dy) {
  FOR_EACH(i, parts * k.width) {
    const i64 c = i % k.width;
    T dot = 0, sum = 0;
#pragma unroll 4
    for (i64 r = i / k.width; r < rows; r += parts) {
      const T g = dy[r * k.width + c];
      dot += g * standardised(k.x[r * k.width + c], k.moments[r].first, k.moments[r].second);
      sum += g;
    }
    dweight[i] = dot;
    dbias[i] = sum;
  }
}
FLOAT_KERNELS(row_norm_terms)

template <class T> DEVICE void row_norm_grad(const NormRows<T>& k, i64 rows, T* dx, const T* dys) {
  FOR_EACH_ROW(r, rows) {
    const T *x = k.x + r * k.width, *dy = dys + r * k.width;
    const T mean = k.moments[r].first, scale = k.moments[r].second;
    Total<T> sums, dots;
#pragma unroll 4
    FOR_EACH_COLUMN(c, k.width) {
      const T g = dy[c] * k.weight[c];
      sums += g;
      dots += g * standardised(x[c], mean, scale);
    }
    const T sum = k.rms ? 0 : row_sum(sums.value()) / k.width, dot = row_sum(dots.value()) / k.width;
    generate_row(dx + r * k.width, k.width, [&](i64 c) { return (dy[c] * k.weight[c] - sum - standardised(x[c], mean, scale) * dot) * scale; });
  }
}
FLOAT_KERNELS(row_norm_grad)

// Planes is kernel.Planes.
struct Planes {
  i64 batch, channels, plane, groups;

  DEVICE i64 count() const { return batch * channels; }
  DEVICE i64 sets() const { return groups ? batch * groups : channels; }
  DEVICE i64 members() const { return groups ? channels / groups : batch; }
  DEVICE i64 member(i64 set, i64 i) const { return groups ? set * members() + i : i * channels + set; }
  DEVICE i64 set_of(i64 p) const { return groups ? p / members() : p % channels; }
};

template <class T> DEVICE void plane_moments(const Planes& k, Pair<T>* pairs, const T* x, double epsilon) {
  FOR_EACH_ROW(p, k.count()) {
    const Pair<T> moments = row_moments(x + p * k.plane, k.plane, true, epsilon);
    if (threadIdx.x == 0) pairs[p] = moments;
  }
}
FLOAT_KERNELS(plane_moments)

// Running is kernel.Running.
template <class T> struct Running {
  T *mean, *variance;
  i64* count;
};

template <class T>
DEVICE void set_moments(const Planes& k, T* means, T* scales, const Pair<T>* pairs, const Running<T>& updated, const Running<T>& old,
                        double momentum, double epsilon) {
  const i64 n = k.members();
  FOR_EACH_ROW(set, k.sets()) {
    const Pair<double> moments = measure<double>(epsilon, [&](double unit) -> Pair<double> {
      double mean = 0, variance = 0;
      FOR_EACH_COLUMN(i, n) mean += pairs[k.member(set, i)].first * unit;
      mean = row_sum(mean) / n;
      FOR_EACH_COLUMN(i, n) {
        const Pair<T> plane = pairs[k.member(set, i)];
        const double apart = plane.first * unit - mean, deviation = plane.second * unit;
        variance += deviation * deviation + apart * apart;
      }
      return {mean, row_sum(variance) / n};
    });
    if (threadIdx.x != 0) continue;
    const double mean = moments.first, deviation = moments.second, values = n * k.plane;
    means[set] = mean;
    scales[set] = scale_of(deviation, epsilon);
    if (!old.mean) continue;
    updated.mean[set] = (1 - momentum) * old.mean[set] + momentum * mean;
    updated.variance[set] = (1 - momentum) * old.variance[set] + momentum * values / (values - 1) * deviation * deviation;
    if (set == 0) *updated.count = *old.count + 1;
  }
}
FLOAT_KERNELS(set_moments)

// NormPlanes is kernel.NormPlanes.
template <class T> struct NormPlanes : Planes {
  const T *x, *means, *spreads, *weight;
  double epsilon;
  i64 fixed, relu;

  DEVICE T mean(i64 set) const { return means ? means[set] : 0; }
  DEVICE T scale(i64 set) const { return fixed ? rsqrt(spreads[set] + (T)epsilon) : spreads[set]; }
};

template <class T> DEVICE void plane_norm(const NormPlanes<T>& k, T* y, const T* bias, const T* residual) {
  FOR_EACH_ROW(p, k.count()) {
    const i64 set = k.set_of(p), channel = p % k.channels, at = p * k.plane;
    const T mean = k.mean(set), scale = k.scale(set), weight = k.weight[channel], offset = bias ? bias[channel] : 0;
    map_row<T>(y, k.x, residual, nullptr, at, k.plane, [&](T x, T added, T) {
      const T sum = standardised(x, mean, scale) * weight + offset + added;
      return k.relu && sum < 0 ? 0 : sum;
    });
  }
}
FLOAT_KERNELS(plane_norm)

// plane_sums gives each plane Σ g and Σ g·(x - mean)·scale, where g is the gradient before ReLU.
template <class T> DEVICE void plane_sums(const NormPlanes<T>& k, Pair<T>* sums, T* dsum, const T* dy, const T* y) {
  FOR_EACH_ROW(p, k.count()) {
    const i64 set = k.set_of(p), at = p * k.plane;
    const T mean = k.mean(set), scale = k.scale(set);
    Total<T> sum, dot;
    map_row<T>(k.relu ? dsum : nullptr, dy, k.x, k.relu ? y : nullptr, at, k.plane, [&](T g, T x, T out) {
      if (k.relu && out <= 0) g = 0;
      sum += g;
      dot += g * standardised(x, mean, scale);
      return g;
    });
    const Pair<T> totals = {own_sum(sum.value()), own_sum(dot.value())};
    if (threadIdx.x == 0) sums[p] = totals;
  }
}
FLOAT_KERNELS(plane_sums)

// set_sums adds up the planes' sums: first for each channel, then with their weights for each set, as means.
template <class T> DEVICE void set_sums(const NormPlanes<T>& k, Pair<T>* of_sets, T* dweight, T* dbias, const Pair<T>* sums) {
  FOR_EACH_ROW(r, k.channels + k.sets()) {
    const i64 set = r - k.channels, values = k.members() * k.plane;
    double sum = 0, dot = 0;
    FOR_EACH_COLUMN(i, set < 0 ? k.batch : k.members()) {
      const i64 p = set < 0 ? i * k.channels + r : k.member(set, i);
      const double weight = set < 0 ? 1 : k.weight[p % k.channels];
      sum += weight * sums[p].first;
      dot += weight * sums[p].second;
    }
    sum = row_sum(sum);
    dot = row_sum(dot);
    if (threadIdx.x != 0) continue;
    if (set < 0) dbias[r] = sum, dweight[r] = dot;
    else of_sets[set] = {(T)(sum / values), (T)(dot / values)};
  }
}
FLOAT_KERNELS(set_sums)

template <class T> DEVICE void plane_norm_grad(const NormPlanes<T>& k, T* dx, const T* dy, const Pair<T>* of_sets) {
  FOR_EACH_ROW(p, k.count()) {
    const i64 set = k.set_of(p), at = p * k.plane;
    const T mean = k.mean(set), scale = k.scale(set), weight = k.weight[p % k.channels];
    const Pair<T> fit = of_sets[set];
    map_row<T>(dx, dy, k.x, nullptr, at, k.plane, [&](T g, T x, T) {
      return (g * weight - (k.fixed ? 0 : standardised(x, mean, scale) * fit.second + fit.first)) * scale;
    });
  }
}
FLOAT_KERNELS(plane_norm_grad)
