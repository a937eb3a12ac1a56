// Attention, a tile of scores at a time. A block owns SIDE positions of one head and passes over
// the others: queries over keys, or keys over queries for their gradients. So nothing is atomic.
//
// A class P says how a block multiplies, and which elements each of its THREADS threads holds:
//
//   row(i), other(j)    the places in a tile of its ROWS × OTHERS
//   row(i), column(c)   those in a result of its ROWS × COLUMNS, out of SPAN columns
//   across(x, combine)  combines over the threads that hold the same rows, of which one `leads`
//   dots(tile, own, other, depth)          adds to a tile the products of the rows of own with those of other
//   mix(sums, tile, other, left, width)    adds to sums the rows of other from column left on, weighted by a tile
#pragma once
#include "attention.cuh"

constexpr int SIDE = 64;

// Job is one block's work: SIDE positions, and SPAN of the head's columns of their results.
template <class T, class P> struct Job : Head<T> {
  using Head<T>::a;
  using Head<T>::head;
  using Scores = T[P::ROWS][P::OTHERS];
  using Results = T[P::ROWS][P::COLUMNS];

  i64 first, left;

  // count returns the jobs for some heads of each sequence, whose results are [positions, width].
  static DEVICE i64 count(const Attention<T>& a, i64 heads, i64 positions, i64 width) {
    return a.batch * heads * ((width + P::SPAN - 1) / P::SPAN) * ((positions + SIDE - 1) / SIDE);
  }

  // nth returns one of those jobs. For a group, it starts at the first head.
  static DEVICE Job nth(const Attention<T>& a, i64 n, i64 heads, i64 width) {
    const i64 all = a.batch * heads, spans = (width + P::SPAN - 1) / P::SPAN;
    return Job(a, n % all * (a.heads / heads), n / all / spans * SIDE, n / all % spans * P::SPAN);
  }

  DEVICE Job(const Attention<T>& a, i64 head, i64 first, i64 left) : Head<T>(a, head), first(first), left(left) {}

  DEVICE i64 own(int i) const { return first + P::row(i); }

  // The last of a job's queries, and the queries that see any of a job's keys.
  DEVICE i64 last_query() const { return min(first + SIDE, a.queries) - 1; }
  DEVICE i64 first_query() const { return max(first - this->shift - a.ahead, (i64)0); }
  DEVICE i64 end_of_queries() const {
    return first < this->length ? min(a.queries, first + SIDE - this->shift + a.behind) : 0;
  }

  static DEVICE T sum_across(T value) {
    return P::across(value, [](T p, T q) { return p + q; });
  }

  DEVICE void store(Rows<T> dst, const Results& sums, i64 width) const {
    UNROLLED(i, P::ROWS) UNROLLED(c, P::COLUMNS) {
      const i64 column = left + P::column(c);
      if (own(i) < dst.count && column < width) dst.data[own(i) * dst.stride + column] = sums[i][c];
    }
  }

  // differentiate turns a product into its weight after dropout, and the gradient of that into the score's, times factor.
  DEVICE void differentiate(T& product, T& grad, i64 query, i64 key, T top, T inverse, T mean, T factor) const {
    const T weight = inverse != 0 ? this->weight(this->score(product, query, key), top) * inverse : 0;
    const T keep = this->kept(query, key);
    const bool counts = weight != 0 && this->sees(query, key);
    product = counts ? weight * keep : 0;
    grad = counts ? (grad * keep - mean) * factor * weight : 0;
  }

  // by_keys computes a tile of weights and one of gradients, for a job that owns keys.
  DEVICE void by_keys(Scores& tile, Scores& grad, i64 query, Headed<const T> dy, const T* means, T factor) const {
    P::dots(tile, this->of_keys(a.k).from(first), this->of_queries(a.q).from(query), a.depth);
    P::dots(grad, this->of_keys(a.v).from(first), this->of_queries(dy).from(query), a.value_depth);
    UNROLLED(j, P::OTHERS) {
      const i64 other = query + P::other(j), at = min(other, a.queries - 1);
      const T top = *this->softmax(0, at), *const pair = means + 2 * (head * a.queries + at);
      UNROLLED(i, P::ROWS) differentiate(tile[i][j], grad[i][j], other, own(i), top, pair[1], pair[0], factor);
    }
  }
};

// Blocks take the latest queries first, since with a causal mask those have the most work.
template <class T, class P> DEVICE void attend(const Attention<T>& a) {
  using J = Job<T, P>;
  for (i64 n = J::count(a, a.heads, a.queries, a.value_depth) - 1 - blockIdx.x; n >= 0; n -= gridDim.x) {
    const J job = J::nth(a, n, a.heads, a.value_depth);
    typename J::Results sums = {};
    T top[P::ROWS], total[P::ROWS] = {};
    UNROLLED(i, P::ROWS) top[i] = lowest<T>();
    for (i64 key = job.first_key(job.first); key < job.end_of_keys(job.last_query()); key += SIDE) {
      typename J::Scores tile = {};
      P::dots(tile, job.of_queries(a.q).from(job.first), job.of_keys(a.k).from(key), a.depth);
      UNROLLED(i, P::ROWS) {
        T highest = top[i];
        UNROLLED(j, P::OTHERS) {
          tile[i][j] = job.score(tile[i][j], job.own(i), key + P::other(j));
          highest = larger(highest, tile[i][j]);
        }
        highest = P::across(highest, [](T p, T q) { return larger(p, q); });
        const T shrink = job.weight(top[i], highest);
        top[i] = highest, total[i] *= shrink;
        UNROLLED(c, P::COLUMNS) sums[i][c] *= shrink;
        UNROLLED(j, P::OTHERS) {
          const T weight = job.weight(tile[i][j], highest);
          total[i] += weight;
          tile[i][j] = weight * job.kept(job.own(i), key + P::other(j));
        }
      }
      P::mix(sums, tile, job.of_keys(a.v).from(key), job.left, a.value_depth);
    }
    UNROLLED(i, P::ROWS) {
      const T sum = J::sum_across(total[i]), inverse = sum != 0 ? 1 / sum : 0;
      UNROLLED(c, P::COLUMNS) sums[i][c] *= inverse;
      if (a.softmax && P::leads() && job.left == 0 && job.own(i) < a.queries)
        *job.softmax(0, job.own(i)) = sum != 0 ? top[i] : 0, *job.softmax(1, job.own(i)) = inverse;
    }
    job.store(job.of_queries(a.y), sums, a.value_depth);
  }
}

template <class T, class P>
DEVICE void query_grad(const Attention<T>& a, Headed<const T> dy, const T* means, Headed<T> dq) {
  using J = Job<T, P>;
  for (i64 n = J::count(a, a.heads, a.queries, a.depth) - 1 - blockIdx.x; n >= 0; n -= gridDim.x) {
    const J job = J::nth(a, n, a.heads, a.depth);
    typename J::Results sums = {};
    T top[P::ROWS], inverse[P::ROWS], mean[P::ROWS];
    UNROLLED(i, P::ROWS) {
      const i64 at = min(job.own(i), a.queries - 1);
      const T* pair = means + 2 * (job.head * a.queries + at);
      top[i] = *job.softmax(0, at), mean[i] = pair[0], inverse[i] = pair[1];
    }
    for (i64 key = job.first_key(job.first); key < job.end_of_keys(job.last_query()); key += SIDE) {
      typename J::Scores tile = {}, grad = {};
      P::dots(tile, job.of_queries(a.q).from(job.first), job.of_keys(a.k).from(key), a.depth);
      P::dots(grad, job.of_queries(dy).from(job.first), job.of_keys(a.v).from(key), a.value_depth);
      UNROLLED(i, P::ROWS) UNROLLED(j, P::OTHERS)
        job.differentiate(tile[i][j], grad[i][j], job.own(i), key + P::other(j), top[i], inverse[i], mean[i], a.scale);
      P::mix(sums, grad, job.of_keys(a.k).from(key), job.left, a.depth);
    }
    job.store(job.of_queries(dq), sums, a.depth);
  }
}

// key_grad gives a block the keys of a group, and takes the group's heads in turn.
template <class T, class P>
DEVICE void key_grad(const Attention<T>& a, Headed<const T> dy, const T* means, Headed<T> dk, Headed<T> dv) {
  using J = Job<T, P>;
  const i64 width = max(a.depth, a.value_depth);
  for (i64 n = blockIdx.x; n < J::count(a, a.groups, a.keys, width); n += gridDim.x) {
    J job = J::nth(a, n, a.groups, width);
    const Rows<T> of_keys = job.of_group(dk, a.keys), of_values = job.of_group(dv, a.keys);
    typename J::Results of_k = {}, of_v = {};
    for (const i64 end = job.head + a.heads / a.groups; job.head < end; job.head++) {
      for (i64 query = job.first_query(); query < job.end_of_queries(); query += SIDE) {
        typename J::Scores tile = {}, grad = {};
        job.by_keys(tile, grad, query, dy, means, a.scale);
        P::mix(of_v, tile, job.of_queries(dy).from(query), job.left, a.value_depth);
        P::mix(of_k, grad, job.of_queries(a.q).from(query), job.left, a.depth);
      }
    }
    job.store(of_keys, of_k, a.depth);
    job.store(of_values, of_v, a.value_depth);
  }
}

// bias_grad gives a block some keys of a part of the bias, and goes over all the scores that it is added to.
// The bias has its own values for so many sequences and heads.
template <class T, class P>
DEVICE void bias_grad(const Attention<T>& a, Headed<const T> dy, const T* means, T* dbias, i64 sequences, i64 heads) {
  using J = Job<T, P>;
  for (i64 n = blockIdx.x; n < sequences * heads * ((a.keys + SIDE - 1) / SIDE); n += gridDim.x) {
    for (i64 b = n / heads % sequences; b < a.batch; b += sequences) {
      for (i64 h = n % heads; h < a.heads; h += heads) {
        const J job(a, b * a.heads + h, n / heads / sequences * SIDE, 0);
        // Tiles start at multiples of SIDE, so that an element always belongs to the same thread.
        for (i64 query = job.first_query() / SIDE * SIDE; query < job.end_of_queries(); query += SIDE) {
          typename J::Scores tile = {}, grad = {};
          job.by_keys(tile, grad, query, dy, means, 1);
          UNROLLED(i, P::ROWS) {
            const i64 key = job.own(i);
            if (a.bias_strides[2] == 0) {
              T sum = 0;
              UNROLLED(j, P::OTHERS) sum += grad[i][j];
              sum = J::sum_across(sum);
              if (P::leads() && key < a.keys) dbias[job.in_bias(0, key)] += sum;
              continue;
            }
            UNROLLED(j, P::OTHERS) {
              const i64 other = query + P::other(j);
              if (key < a.keys && other < a.queries) dbias[job.in_bias(other, key)] += grad[i][j];
            }
          }
        }
      }
    }
  }
}

// ATTENTION_KERNELS exports the passes of one way to multiply.
#define ATTENTION_KERNELS(suffix, T, ...)                                                \
  KERNEL(attend##suffix, (__VA_ARGS__::THREADS), attend<T, __VA_ARGS__>)                 \
  KERNEL(attend_query_grad##suffix, (__VA_ARGS__::THREADS), query_grad<T, __VA_ARGS__>) \
  KERNEL(attend_key_grad##suffix, (__VA_ARGS__::THREADS), key_grad<T, __VA_ARGS__>)
