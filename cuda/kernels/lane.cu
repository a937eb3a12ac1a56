// How a job tells the host that its head has run, and decides its gate.
#include "index.cuh"

enum Flag { ARRIVED = 1, OPENED };

// Mailbox is `mailbox` in lane.go. It is in pinned memory, so that a replay can have new conditions.
struct Mailbox {
  u32 flag, width;
  i64 first_limited;
  double limit;
};

constexpr double MAX_SOUND = 1e100;  // kernel.MaxSound

// sound tells whether a report of floats meets the conditions of a kernel.Gate.
template <class T> DEVICE bool sound(const T* report, i64 n, i64 first_limited, double limit) {
  double unsound = 0, total = 0;
  FOR_EACH(i, n) {
    unsound += !(fabs((double)report[i]) <= MAX_SOUND);
    if (i >= first_limited) total += report[i];
  }
  unsound = row_sum(unsound), total = row_sum(total);
  return unsound == 0 && total <= limit;
}

// publish_report runs as one block. It copies n words to pinned memory, sets the gate, and then raises the flag.
DEVICE void publish_report(volatile Mailbox* box, u32* host, const u32* report, i64 n, u32* gate, const Status* own,
                           const Status* shared) {
  const u32 width = box->width;
  const i64 first_limited = box->first_limited;
  const double limit = box->limit;
  FOR_EACH(i, n) host[i] = report[i];
  bool open = false;
  if (width == 4) open = sound((const float*)report, n, first_limited, limit);
  if (width == 8) open = sound((const double*)report, n / 2, first_limited, limit);
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x != 0) return;
  *gate = open = open && own->fault.source == 0 && shared->fault.source == 0;
  box->flag = open ? OPENED : ARRIVED;
}
KERNEL(publish, BLOCK, publish_report)
