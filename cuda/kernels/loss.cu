// Cross-entropy.
#include "index.cuh"

enum Reduction { MEAN, SUM, NONE };

// Classification is kernel.Classification.
template <class T> struct Classification {
  const T* logits;
  Indices target;
  const T* class_weight;
  T* saved;
  i64 rows, classes, ignore, ignores, reduction;
  double smoothing;

  DEVICE T weight(i64 c) const { return class_weight ? class_weight[c] : 1; }

  // class_of returns a row's target, or -1 if the row does not count.
  DEVICE i64 class_of(i64 row) const {
    return ignores && target[row] == ignore ? -1 : target.checked(row, classes);
  }
};

template <class T> DEVICE void cross_entropy_rows(const Classification<T>& k, T* __restrict__ losses) {
  FOR_EACH_ROW(r, k.rows) {
    const T* __restrict__ x = k.logits + r * k.classes;
    const i64 t = k.class_of(r);
    T peak = minus_infinity<T>(), spread = 0;
    Total<T> total, smoothed;
#pragma unroll 8
    FOR_EACH_COLUMN(c, k.classes) peak = larger(peak, x[c]);
    peak = row_reduce(peak, [](T a, T b) { return larger(a, b); });
#pragma unroll 8
    FOR_EACH_COLUMN(c, k.classes) total += exp(x[c] - peak);
    const T log_total = log(row_sum(total.value()));
    if (k.smoothing != 0) {
      FOR_EACH_COLUMN(c, k.classes) smoothed += k.weight(c) * (log_total - (x[c] - peak));
      spread = row_sum(smoothed.value()) * (T)(k.smoothing / k.classes);
    }
    if (threadIdx.x == 0) {
      k.saved[r] = peak;
      k.saved[k.rows + r] = log_total;
      losses[r] = t < 0 ? 0 : (T)(1 - k.smoothing) * k.weight(t) * (log_total - (x[t] - peak)) + spread;
    }
  }
}
FLOAT_KERNELS(cross_entropy_rows)

// cross_entropy_total runs as one block.
template <class T> DEVICE void cross_entropy_total(const Classification<T>& k, const T* losses, T* loss) {
  double total = 0, divisor = 0;
#pragma unroll 4
  FOR_EACH_COLUMN(r, k.rows) {
    const i64 t = k.class_of(r);
    total += losses[r];
    divisor += t < 0 ? 0 : k.weight(t);
  }
  total = row_sum(total);
  divisor = row_sum(divisor);
  if (threadIdx.x != 0) return;
  k.saved[2 * k.rows] = divisor;
  if (k.reduction == SUM) *loss = total;
  if (k.reduction == MEAN) *loss = divisor == 0 ? 0 : total / divisor;
}
FLOAT_KERNELS(cross_entropy_total)

template <class T> DEVICE void cross_entropy_grad(const Classification<T>& k, T* dlogits, const T* dloss) {
  constexpr int AT_ONCE = 4;  // dlogits may be the logits, so the compiler cannot read ahead by itself
  const T share = k.smoothing / k.classes, divisor = k.reduction == MEAN ? k.saved[2 * k.rows] : 1;
  T all_weights = k.classes;
  if (k.smoothing != 0 && k.class_weight) {
    Total<T> weights;
    FOR_EACH_COLUMN(c, k.classes) weights += k.class_weight[c];
    all_weights = row_sum(weights.value());
  }
  FOR_EACH_ROW(r, k.rows) {
    const T* x = k.logits + r * k.classes;
    T* dx = dlogits + r * k.classes;
    const i64 t = k.class_of(r);
    if (t < 0 || divisor == 0) {
      FOR_EACH_COLUMN(c, k.classes) dx[c] = 0;
      continue;
    }
    const T scale = dloss[k.reduction == NONE ? r : 0] / divisor, peak = k.saved[r], log_total = k.saved[k.rows + r];
    const T on_target = (T)(1 - k.smoothing) * k.weight(t), mass = on_target + share * all_weights;
    for (i64 first = threadIdx.x; first < k.classes; first += AT_ONCE * blockDim.x) {
      T logit[AT_ONCE];
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) logit[j] = first + j * blockDim.x < k.classes ? x[first + j * blockDim.x] : 0;
#pragma unroll
      for (int j = 0; j < AT_ONCE; j++) {
        const i64 c = first + j * blockDim.x;
        if (c < k.classes)
          dx[c] = scale * (mass * exp(logit[j] - peak - log_total) - (c == t ? on_target : 0) - (share != 0 ? share * k.weight(c) : 0));
      }
    }
  }
}
FLOAT_KERNELS(cross_entropy_grad)

// report_probability sends a kernel.ProbabilityError as a Fault whose limit is negative.
DEVICE void report_probability(Status* status, const void* source, double value, i64 position, i64 classes) {
  union { double value; i64 bits; } number = {value};
  report_fault(status, (u64)source, number.bits, position, ~classes);
}

template <class T> DEVICE void copy_probabilities(T* dst, const T* src, i64 n, double slack, Status* status) {
  FOR_EACH(i, n) {
    const T p = dst[i] = src[i];
    if (!(p >= (T)-slack && p <= (T)(1 + slack))) report_probability(status, src, p, i, 0);
  }
}
FLOAT_KERNELS(copy_probabilities)

template <class T> DEVICE void check_distributions(const T* p, i64 rows, i64 classes, i64 padded, double slack, Status* status) {
  FOR_EACH_ROW(r, rows) {
    T sum = 0;
    FOR_EACH_COLUMN(c, classes) sum += p[r * classes + c];
    sum = row_sum(sum);
    const bool sound = (sum >= 1 - slack && sum <= 1 + slack) || (padded && sum == 0);
    if (threadIdx.x == 0 && !sound) report_probability(status, p, sum, r, classes);
  }
}
FLOAT_KERNELS(check_distributions)
