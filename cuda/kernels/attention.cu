// Attention, a tile of scores at a time. A block owns SIDE positions of one head and passes over
// the others: queries over keys, or keys over queries for their gradients. So nothing is atomic.
#include "dropout.cuh"
#include "index.cuh"
#include "tile.cuh"

constexpr int SIDE = 64, EACH = 4, ACROSS = SIDE / EACH;

// Headed is kernel.Headed.
template <class T> struct Headed {
  T* data;
  i64 sequence, head, row;
};

// Attention is the host's `attention`.
template <class T> struct Attention {
  i64 batch, heads, groups, queries, keys, depth, value_depth;
  i64 shift, behind, ahead;
  double scale, sharpness;
  Headed<const T> q, k, v;
  Headed<T> y;
  T* softmax;
  Indices lengths, starts, offsets;
  const T* bias;
  i64 bias_strides[4];
  const u64* key;  // null without dropout
  u64 salt, threshold;
  double boost;  // of the weights that dropout keeps
};

// Rows is some positions of one head.
template <class T> struct Rows {
  T* data;
  i64 stride, count;

  DEVICE Rows from(i64 row) const { return {data + row * stride, stride, count - row}; }
  DEVICE T operator()(int row, i64 column) const { return row < count ? data[row * stride + column] : 0; }
};

// across combines a value over the threads that hold the same rows of a tile.
template <class T, class Combine> DEVICE T across(T value, Combine combine) {
#pragma unroll
  for (int mask = ACROSS / 2; mask > 0; mask /= 2) value = combine(value, from_lane_xor(value, mask));
  return value;
}

template <class T> DEVICE T sum_across(T value) {
  return across(value, [](T a, T b) { return a + b; });
}

#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// Job is one block's work: SIDE positions, and SPAN of the head's columns of their results.
// A thread holds EACH × EACH of a tile, and EACH × COLUMNS of a result.
template <class T, int SPAN> struct Job {
  static constexpr int DEPTH = 128 / sizeof(T), COLUMNS = SPAN / ACROSS, RUN = COLUMNS < EACH ? COLUMNS : EACH;
  using Panels = Tile<T, SIDE, EACH, DEPTH>;
  using Run = typename Panels::Run;
  struct alignas(RUN * sizeof(T)) ColumnRun { T at[RUN]; };
  static constexpr int PITCH = Panels::PITCH;

  const Attention<T>& a;
  int x, y;
  i64 head, first, left;
  i64 start, length, shift;  // of the sequence
  u64 seed;

  // count returns the jobs for some heads of each sequence, whose results are [positions, width].
  static DEVICE i64 count(const Attention<T>& a, i64 heads, i64 positions, i64 width) {
    return a.batch * heads * ((width + SPAN - 1) / SPAN) * ((positions + SIDE - 1) / SIDE);
  }

  // nth returns one of those jobs. For a group, it starts at the first head.
  static DEVICE Job nth(const Attention<T>& a, i64 n, i64 heads, i64 width) {
    const i64 all = a.batch * heads, spans = (width + SPAN - 1) / SPAN;
    return Job(a, n % all * (a.heads / heads), n / all / spans * SIDE, n / all % spans * SPAN);
  }

  DEVICE Job(const Attention<T>& a, i64 head, i64 first, i64 left)
      : a(a), x(threadIdx.x % ACROSS), y(threadIdx.x / ACROSS), head(head), first(first), left(left) {
    length = given(a.lengths, a.keys), start = given(a.starts, 0), shift = a.shift + given(a.offsets, 0);
    seed = a.key ? dropout_seed(a.key, a.salt) : 0;
  }

  DEVICE i64 given(const Indices& indices, i64 otherwise) const {
    return indices.data ? max(indices.checked(head / a.heads, a.keys + 1), (i64)0) : otherwise;
  }

  template <class E> DEVICE Rows<E> within(Headed<E> all, i64 which, i64 rows) const {
    return {all.data + head / a.heads * all.sequence + which * all.head, all.row, rows};
  }
  template <class E> DEVICE Rows<E> of_queries(Headed<E> all) const { return within(all, head % a.heads, a.queries); }
  template <class E> DEVICE Rows<E> of_group(Headed<E> all, i64 rows) const {
    return within(all, head % a.heads / (a.heads / a.groups), rows);
  }
  DEVICE Rows<const T> of_keys(Headed<const T> all) const { return of_group(all, length); }

  // The keys that any of a job's queries sees, and the queries that see any of a job's keys.
  DEVICE i64 first_key() const { return max(start, first + shift - a.behind); }
  DEVICE i64 end_of_keys() const { return min(length, min(first + SIDE, a.queries) + shift + a.ahead); }
  DEVICE i64 first_query() const { return max(first - shift - a.ahead, (i64)0); }
  DEVICE i64 end_of_queries() const { return first < length ? min(a.queries, first + SIDE - shift + a.behind) : 0; }

  DEVICE bool sees(i64 query, i64 key) const {
    const i64 lead = key - query - shift;
    return query < a.queries && key >= start && key < length && lead <= a.ahead && lead >= -a.behind;
  }
  DEVICE i64 in_bias(i64 query, i64 key) const {
    const i64* s = a.bias_strides;
    return head / a.heads * s[0] + head % a.heads * s[1] + query * s[2] + key * s[3];
  }
  // score returns that of a product, which is -Inf if the key is hidden.
  DEVICE T score(T product, i64 query, i64 key) const {
    if (!sees(query, key)) return minus_infinity<T>();
    if (!a.bias) return product;
    const T bias = a.bias[in_bias(query, key)];
    return bias == minus_infinity<T>() ? bias : product * (T)a.scale + bias;
  }
  DEVICE T* softmax(int which, i64 query) const { return a.softmax + (2 * head + which) * a.queries + query; }
  DEVICE T kept(i64 query, i64 key) const {
    return !a.key ? 1 : dropout_keeps(seed, (head * a.keys + key) * a.queries + query, a.threshold) ? (T)a.boost : 0;
  }

  static DEVICE Operand<T> operand(Rows<const T> rows) { return {rows.data, rows.stride, 1, (int)min(rows.count, (i64)SIDE)}; }

  // dots adds to a tile the products of the rows of own with those of other.
  DEVICE void dots(T (&tile)[EACH][EACH], Rows<const T> own, Rows<const T> other, i64 depth) const {
    T *const own_panel = dynamic_shared<T>(), *const other_panel = own_panel + DEPTH * PITCH;
    typename Panels::Loader own_loader(operand(own), 0, depth), other_loader(operand(other), 0, depth);
#pragma unroll 1
    for (i64 d = 0; d < depth; d += DEPTH) {
      own_loader.fetch();
      other_loader.fetch();
      __syncthreads();
      own_loader.stash(own_panel);
      other_loader.stash(other_panel);
      __syncthreads();
#pragma unroll 4
      for (int step = 0; step < DEPTH; step++) {
        const Run rows = ((const Run*)(own_panel + step * PITCH))[y], columns = ((const Run*)(other_panel + step * PITCH))[x];
        UNROLLED(i, EACH) UNROLLED(j, EACH) tile[i][j] += rows.at[i] * columns.at[j];
      }
    }
  }

  DEVICE int column(int c) const { return (c / RUN * ACROSS + x) * RUN + c % RUN; }

  // mix adds to sums the rows of other, weighted by a tile.
  DEVICE void mix(T (&sums)[EACH][COLUMNS], const T (&tile)[EACH][EACH], Rows<const T> other, i64 width) const {
    constexpr int LOADS = DEPTH * SPAN / BLOCK;
    T *const panel = dynamic_shared<T>(), *const weights = panel + 2 * DEPTH * PITCH;
    const int at = threadIdx.x % SPAN;
#pragma unroll 1
    for (int top = 0; top < SIDE && top < other.count; top += DEPTH) {
      T next[LOADS];
      UNROLLED(l, LOADS) next[l] = left + at < width ? other(top + (threadIdx.x + l * BLOCK) / SPAN, left + at) : 0;
      __syncthreads();
      if (top == 0) UNROLLED(j, EACH) ((Run*)(weights + (x * EACH + j) * PITCH))[y] = {{tile[0][j], tile[1][j], tile[2][j], tile[3][j]}};
      UNROLLED(l, LOADS) panel[threadIdx.x + l * BLOCK] = next[l];
      __syncthreads();
#pragma unroll 4
      for (int step = 0; step < DEPTH; step++) {
        const Run rows = ((const Run*)(weights + (top + step) * PITCH))[y];
        UNROLLED(r, COLUMNS / RUN) {
          const ColumnRun columns = *(const ColumnRun*)(panel + step * SPAN + column(r * RUN));
          UNROLLED(i, EACH) UNROLLED(c, RUN) sums[i][r * RUN + c] += rows.at[i] * columns.at[c];
        }
      }
    }
  }

  DEVICE void store(Rows<T> dst, const T (&sums)[EACH][COLUMNS], i64 width) const {
    UNROLLED(i, EACH) UNROLLED(c, COLUMNS) {
      const i64 row = first + y * EACH + i;
      if (row < dst.count && left + column(c) < width) dst.data[row * dst.stride + left + column(c)] = sums[i][c];
    }
  }

  // differentiate turns a product into its weight after dropout, and the gradient of that into the score's, times factor.
  DEVICE void differentiate(T& product, T& grad, i64 query, i64 key, T top, T inverse, T mean, T factor) const {
    const T weight = inverse != 0 ? exp((score(product, query, key) - top) * (T)a.sharpness) * inverse : 0;
    const T keep = kept(query, key);
    const bool counts = weight != 0 && sees(query, key);
    product = counts ? weight * keep : 0;
    grad = counts ? (grad * keep - mean) * factor * weight : 0;
  }

  // by_keys computes a tile of weights and one of gradients, for a job that owns keys.
  DEVICE void by_keys(T (&tile)[EACH][EACH], T (&grad)[EACH][EACH], i64 query, Headed<const T> dy, const T* means, T factor) const {
    dots(tile, of_keys(a.k).from(first), of_queries(a.q).from(query), a.depth);
    dots(grad, of_keys(a.v).from(first), of_queries(dy).from(query), a.value_depth);
    UNROLLED(j, EACH) {
      const i64 own = query + x * EACH + j, at = min(own, a.queries - 1);
      const T top = *softmax(0, at), *const pair = means + 2 * (head * a.queries + at);
      UNROLLED(i, EACH) differentiate(tile[i][j], grad[i][j], own, first + y * EACH + i, top, pair[1], pair[0], factor);
    }
  }
};

// Blocks take the latest queries first, since with a causal mask those have the most work.
template <class T, int SPAN> DEVICE void attend(const Attention<T>& a) {
  using J = Job<T, SPAN>;
  for (i64 n = J::count(a, a.heads, a.queries, a.value_depth) - 1 - blockIdx.x; n >= 0; n -= gridDim.x) {
    const J job = J::nth(a, n, a.heads, a.value_depth);
    const i64 query = job.first + job.y * EACH;
    T sums[EACH][J::COLUMNS] = {}, top[EACH], total[EACH] = {};
    UNROLLED(i, EACH) top[i] = sizeof(T) == 4 ? (T)-0x1.fffffep127 : (T)-0x1.fffffffffffffp1023;
    for (i64 key = job.first_key(); key < job.end_of_keys(); key += SIDE) {
      T tile[EACH][EACH] = {};
      job.dots(tile, job.of_queries(a.q).from(job.first), job.of_keys(a.k).from(key), a.depth);
      UNROLLED(i, EACH) {
        T highest = top[i];
        UNROLLED(j, EACH) {
          tile[i][j] = job.score(tile[i][j], query + i, key + job.x * EACH + j);
          highest = larger(highest, tile[i][j]);
        }
        highest = across(highest, [](T p, T q) { return larger(p, q); });
        const T shrink = exp((top[i] - highest) * (T)a.sharpness);
        top[i] = highest, total[i] *= shrink;
        UNROLLED(c, J::COLUMNS) sums[i][c] *= shrink;
        UNROLLED(j, EACH) {
          const T weight = exp((tile[i][j] - highest) * (T)a.sharpness);
          total[i] += weight;
          tile[i][j] = weight * job.kept(query + i, key + job.x * EACH + j);
        }
      }
      job.mix(sums, tile, job.of_keys(a.v).from(key), a.value_depth);
    }
    UNROLLED(i, EACH) {
      const T sum = sum_across(total[i]), inverse = sum != 0 ? 1 / sum : 0;
      UNROLLED(c, J::COLUMNS) sums[i][c] *= inverse;
      if (a.softmax && job.x == 0 && job.left == 0 && query + i < a.queries)
        *job.softmax(0, query + i) = sum != 0 ? top[i] : 0, *job.softmax(1, query + i) = inverse;
    }
    job.store(job.of_queries(a.y), sums, a.value_depth);
  }
}

// attend_means sets means [batch, heads, queries, 2] for the gradients: dy·y, and the reciprocal from the softmax.
// That is 0 where dy is all zeros, as it is for padding, whose scores may have overflowed.
template <class T> DEVICE void attend_means(const Attention<T>& a, const T* dy, T* means) {
  FOR_EACH_ROW(r, a.batch * a.heads * a.queries) {
    const i64 head = r / a.queries, query = r % a.queries;
    const i64 at = head / a.heads * a.y.sequence + head % a.heads * a.y.head + query * a.y.row;
    T mean = 0, used = 0;
    FOR_EACH_COLUMN(d, a.value_depth) mean += dy[at + d] * a.y.data[at + d], used += dy[at + d] != 0;
    mean = row_sum(mean), used = row_sum(used);
    if (threadIdx.x == 0) means[2 * r] = mean, means[2 * r + 1] = used > 0 ? a.softmax[(2 * head + 1) * a.queries + query] : 0;
  }
}
FLOAT_KERNELS(attend_means)

template <class T, int SPAN> DEVICE void query_grad(const Attention<T>& a, Headed<const T> dy, const T* means, Headed<T> dq) {
  using J = Job<T, SPAN>;
  for (i64 n = J::count(a, a.heads, a.queries, a.depth) - 1 - blockIdx.x; n >= 0; n -= gridDim.x) {
    const J job = J::nth(a, n, a.heads, a.depth);
    const i64 query = job.first + job.y * EACH;
    T sums[EACH][J::COLUMNS] = {}, top[EACH], inverse[EACH], mean[EACH];
    UNROLLED(i, EACH) {
      const i64 at = min(query + i, a.queries - 1);
      const T* pair = means + 2 * (job.head * a.queries + at);
      top[i] = *job.softmax(0, at), mean[i] = pair[0], inverse[i] = pair[1];
    }
    for (i64 key = job.first_key(); key < job.end_of_keys(); key += SIDE) {
      T tile[EACH][EACH] = {}, grad[EACH][EACH] = {};
      job.dots(tile, job.of_queries(a.q).from(job.first), job.of_keys(a.k).from(key), a.depth);
      job.dots(grad, job.of_queries(dy).from(job.first), job.of_keys(a.v).from(key), a.value_depth);
      UNROLLED(i, EACH) UNROLLED(j, EACH)
        job.differentiate(tile[i][j], grad[i][j], query + i, key + job.x * EACH + j, top[i], inverse[i], mean[i], a.scale);
      job.mix(sums, grad, job.of_keys(a.k).from(key), a.depth);
    }
    job.store(job.of_queries(dq), sums, a.depth);
  }
}

// key_grad gives a block the keys of a group, and takes the group's heads in turn.
template <class T, int SPAN>
DEVICE void key_grad(const Attention<T>& a, Headed<const T> dy, const T* means, Headed<T> dk, Headed<T> dv) {
  using J = Job<T, SPAN>;
  const i64 width = max(a.depth, a.value_depth);
  for (i64 n = blockIdx.x; n < J::count(a, a.groups, a.keys, width); n += gridDim.x) {
    J job = J::nth(a, n, a.groups, width);
    const Rows<T> of_keys = job.of_group(dk, a.keys), of_values = job.of_group(dv, a.keys);
    T of_k[EACH][J::COLUMNS] = {}, of_v[EACH][J::COLUMNS] = {};
    for (const i64 end = job.head + a.heads / a.groups; job.head < end; job.head++) {
      for (i64 query = job.first_query(); query < job.end_of_queries(); query += SIDE) {
        T tile[EACH][EACH] = {}, grad[EACH][EACH] = {};
        job.by_keys(tile, grad, query, dy, means, a.scale);
        job.mix(of_v, tile, job.of_queries(dy).from(query), a.value_depth);
        job.mix(of_k, grad, job.of_queries(a.q).from(query), a.depth);
      }
    }
    job.store(of_keys, of_k, a.depth);
    job.store(of_values, of_v, a.value_depth);
  }
}

// attend_bias_grad gives a block some keys of a part of the bias, and goes over all the scores that it is added to.
// The bias has its own values for so many sequences and heads.
template <class T>
DEVICE void attend_bias_grad(const Attention<T>& a, Headed<const T> dy, const T* means, T* dbias, i64 sequences, i64 heads) {
  for (i64 n = blockIdx.x; n < sequences * heads * ((a.keys + SIDE - 1) / SIDE); n += gridDim.x) {
    for (i64 b = n / heads % sequences; b < a.batch; b += sequences) {
      for (i64 h = n % heads; h < a.heads; h += heads) {
        const Job<T, SIDE> job(a, b * a.heads + h, n / heads / sequences * SIDE, 0);
        // Tiles start at multiples of SIDE, so that an element always belongs to the same thread.
        for (i64 query = job.first_query() / SIDE * SIDE; query < job.end_of_queries(); query += SIDE) {
          T tile[EACH][EACH] = {}, grad[EACH][EACH] = {};
          job.by_keys(tile, grad, query, dy, means, 1);
          UNROLLED(i, EACH) {
            const i64 key = job.first + job.y * EACH + i, own = query + job.x * EACH;
            if (a.bias_strides[2] == 0) {
              const T sum = sum_across(grad[i][0] + grad[i][1] + grad[i][2] + grad[i][3]);
              if (job.x == 0 && key < a.keys) dbias[job.in_bias(0, key)] += sum;
            } else {
              UNROLLED(j, EACH) if (key < a.keys && own + j < a.queries) dbias[job.in_bias(own + j, key)] += grad[i][j];
            }
          }
        }
      }
    }
  }
}
FLOAT_KERNELS(attend_bias_grad)

#define ATTENTION_KERNELS(span, T, type)                              \
  KERNEL(attend##span##_##type, BLOCK, attend<T, span>)               \
  KERNEL(attend_query_grad##span##_##type, BLOCK, query_grad<T, span>) \
  KERNEL(attend_key_grad##span##_##type, BLOCK, key_grad<T, span>)
ATTENTION_KERNELS(32, float, float32)
ATTENTION_KERNELS(64, float, float32)
ATTENTION_KERNELS(128, float, float32)
ATTENTION_KERNELS(64, double, float64)
