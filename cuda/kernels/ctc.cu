// Connectionist temporal classification. A block walks the steps of one sample, and its threads share the states:
// for n labels, 2n+1 of them, with the labels at the odd places and blanks between.
#include "index.cuh"

constexpr i64 BLANK_FAULT = -0x7fffffffffffffff;  // the limit of a Fault that is a kernel.BlankError

// Alignment is kernel.Alignment. A sample's part of saved is its total, and then a row of states for each step.
template <class T> struct Alignment {
  const T* log_probs;
  Indices target, step_counts, label_counts;
  double* saved;
  i64 steps, batch, classes, labels, blank, step_stride, sample_stride, saved_stride, per_label, zero_infinity;

  // The counts are 0 where they are out of range.
  DEVICE i64 steps_of(i64 sample) const {
    return step_counts.data ? at_least<i64>(step_counts.checked(sample, steps + 1), 0) : steps;
  }
  DEVICE i64 labels_of(i64 sample) const {
    if (label_counts.data) return at_least<i64>(label_counts.checked(sample, labels + 1), 0);
    i64 n = labels;
    while (n > 0 && (target[sample * labels + n - 1] < 0 || target[sample * labels + n - 1] == blank)) n--;
    return n;
  }

  // class_of returns the class of a state. A bad label is reported, and counts as the blank.
  DEVICE i64 class_of(i64 sample, i64 state) const {
    if (state % 2 == 0) return blank;
    const i64 at = sample * labels + state / 2, label = target.checked(at, classes);
    if (label == blank) report_fault(target.status, (u64)target.data, label, at, BLANK_FAULT);
    return label < 0 ? blank : label;
  }

  DEVICE i64 place(i64 sample, i64 step, i64 c) const { return step * step_stride + sample * sample_stride + c; }
  DEVICE double scale(i64 n) const { return per_label ? -1.0 / at_least<i64>(n, 1) : -1.0; }
};

// log_add is log(exp(a) + exp(b) + exp(c)).
DEVICE double log_add(double a, double b, double c) {
  const double peak = larger(larger(a, b), c);
  return peak == minus_infinity<double>() ? peak : peak + log(exp(a - peak) + exp(b - peak) + exp(c - peak));
}

// walk fills a sample's rows with the paths that reach each state, its own step included: from the
// first step if way is 1, and from the last if it is -1.
template <class T> DEVICE void walk(const Alignment<T>& k, i64 sample, i64 steps, i64 states, i64 way, double* rows) {
  const double none = minus_infinity<double>();
  for (i64 done = 0; done < steps; done++) {
    const i64 step = way > 0 ? done : steps - 1 - done;
    double* row = rows + step * states;
    FOR_EACH_COLUMN(s, states) {
      const i64 passed = way > 0 ? s : states - 1 - s, c = k.class_of(sample, s);
      double entering = passed < 2 ? 0 : none;
      if (done > 0) {
        const double* last = row - way * states;
        const bool skips = passed >= 2 && c != k.class_of(sample, s - 2 * way);
        entering = log_add(last[s], passed >= 1 ? last[s - way] : none, skips ? last[s - 2 * way] : none);
      }
      row[s] = entering + k.log_probs[k.place(sample, step, c)];
    }
    __syncthreads();
  }
}

template <class T> DEVICE void ctc_forward(const Alignment<T>& k, T* loss) {
  const double none = minus_infinity<double>();
  for (i64 sample = blockIdx.x; sample < k.batch; sample += gridDim.x) {
    const i64 steps = k.steps_of(sample), n = k.labels_of(sample), states = 2 * n + 1;
    double* saved = k.saved + sample * k.saved_stride;
    FOR_EACH_COLUMN(s, states) k.class_of(sample, s);  // checked even if there is no step
    walk(k, sample, steps, states, 1, saved + 1);
    if (threadIdx.x != 0) continue;
    const double* end = saved + steps * states;
    const double total = steps > 0 ? log_add(end[0], n > 0 ? end[-1] : none, none) : n > 0 ? none : 0;
    saved[0] = total;
    loss[sample] = k.zero_infinity && total == none ? 0 : total * k.scale(n);
  }
}
FLOAT_KERNELS(ctc_forward)

// ctc_backward adds to a gradient of zeros. after is laid out as saved is.
template <class T> DEVICE void ctc_backward(const Alignment<T>& k, double* after, T* dlog_probs, const T* dloss) {
  const double none = minus_infinity<double>();
  for (i64 sample = blockIdx.x; sample < k.batch; sample += gridDim.x) {
    const i64 steps = k.steps_of(sample), n = k.labels_of(sample), states = 2 * n + 1;
    const double* saved = k.saved + sample * k.saved_stride;
    const double total = saved[0], scale = k.scale(n) * dloss[sample];
    if (total == none) continue;
    double* rows = after + sample * k.saved_stride;
    walk(k, sample, steps, states, -1, rows);
    FOR_EACH_COLUMN(step, steps) {  // one thread adds all of a step, so the order is fixed
      double blanks = 0;
      for (i64 s = 0; s < states; s++) {
        const i64 at = k.place(sample, step, k.class_of(sample, s));
        const double before = saved[1 + step * states + s];
        // Both walks have counted this step's class.
        const double share = before == none ? 0 : exp(before + rows[step * states + s] - k.log_probs[at] - total);
        if (s % 2 == 0) blanks += share;
        else dlog_probs[at] += (T)(scale * share);
      }
      dlog_probs[k.place(sample, step, k.blank)] = scale * blanks;
    }
  }
}
FLOAT_KERNELS(ctc_backward)
