// The kernels on quantised bytes, of kernel/eightbit.go.
#include "window.cuh"

constexpr int PANEL = 16, QUAD = 4, TERMS = 16;  // PanelColumns, QuadTerms and BlockTerms

#ifdef __CUDA_ARCH__
// dot_bytes adds to sum the products of four unsigned bytes with four signed ones.
DEVICE int dot_bytes(u32 x, u32 w, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(w));
  return sum;
}
#endif

DEVICE u8 to_byte(float v) { return v > 0 ? (u8)rintf(at_most(v, 255.0f)) : 0; }

DEVICE void to_bytes(u8* y, const float* x, i64 n, double gain, double shift) {
  generate(y, n, [=](i64 i) { return to_byte(fmaf(x[i], (float)gain, (float)shift)); });
}
KERNEL(to_bytes_uint8, BLOCK, to_bytes)

// rescale_channels writes floats or bytes. gain and shift may be null.
DEVICE void rescale_channels(float* float_y, u8* byte_y, const float* x, const float* gain, const float* shift, i64 n, i64 channels) {
  FOR_EACH(i, n) {
    const float v = gain ? fmaf(x[i], gain[i % channels], shift[i % channels]) : x[i];
    if (byte_y) byte_y[i] = to_byte(v);
    else float_y[i] = v;
  }
}
KERNEL(rescale_channels_uint8, BLOCK, rescale_channels)

// Chunks cuts each of some parts, of n elements, into `count` chunks of up to `size`.
struct Chunks {
  i64 parts, n, count, size;
  DEVICE i64 start(i64 chunk) const { return chunk / count * n + chunk % count * size; }
  DEVICE i64 length(i64 chunk) const { return min(size, n - chunk % count * size); }
};

// chunk_extents writes the largest of 0 and -x, and of 0 and x, for each chunk.
DEVICE void chunk_extents(float* extents, const float* x, Chunks c) {
  FOR_EACH_ROW(chunk, c.parts * c.count) {
    float below = 0, above = 0;
    const float* from = x + c.start(chunk);
    const i64 n = c.length(chunk);
    FOR_EACH_COLUMN(i, n) below = larger(below, -from[i]), above = larger(above, from[i]);
    const auto combine = [](float a, float b) { return larger(a, b); };
    below = row_reduce(below, combine), above = row_reduce(above, combine);
    if (threadIdx.x == 0) extents[2 * chunk] = below, extents[2 * chunk + 1] = above;
  }
}
KERNEL(chunk_extents_uint8, BLOCK, chunk_extents)

// quantise_chunks follows kernel.RangeOf, or ExactRangeOf.
DEVICE void quantise_chunks(u8* y, float* ranges, const float* x, const float* extents, Chunks c, i64 exact) {
  FOR_EACH_ROW(chunk, c.parts * c.count) {
    const i64 part = chunk / c.count, start = c.start(chunk), n = c.length(chunk);
    float below = 0, above = 0;
    for (i64 i = part * c.count; i < (part + 1) * c.count; i++)
      below = larger(below, extents[2 * i]), above = larger(above, extents[2 * i + 1]);
    float scale = at_least(above / 255 + below / 255, 0x1p-120f);
    if (exact) scale = (above + below) / 255;
    if (scale == 0) scale = 1;
    float zero = at_most(rintf(below / scale), 255.0f);
    if (!(scale < -minus_infinity<float>())) scale = __int_as_float(0x7fc00000), zero = 0;
    if (threadIdx.x == 0 && chunk % c.count == 0) ranges[2 * part] = scale, ranges[2 * part + 1] = zero;
    const float gain = 1 / scale;
    FOR_EACH_COLUMN(i, n) y[start + i] = to_byte(exact ? rintf(x[start + i] / scale) + zero : fmaf(x[start + i], gain, zero));
  }
}
KERNEL(quantise_chunks_uint8, BLOCK, quantise_chunks)

// Origin is where the window of one output position starts.
struct Origin {
  i64 image, at[AXES];

  DEVICE Origin(const Window& w, i64 row) {
    image = unravel(row, w.out, at);
    for (int a = 0; a < AXES; a++) at[a] = at[a] * w.stride[a] - w.pad_begin[a];
  }

  // pixel returns the position of a tap in the batch, or -1 for padding.
  DEVICE i64 pixel(const Window& w, u32 tap) const {
    u32 k[AXES];
    unravel(tap, w.kernel, k);
    i64 position = image;
    for (int a = 0; a < AXES; a++) {
      const i64 i = at[a] + k[a] * w.dilation[a];
      if (i < 0 || i >= w.in[a]) return -1;
      position = position * w.in[a] + i;
    }
    return position;
  }
};

// ByteConv is byteConv in eightbit.go. One y is given, and at most one residual.
struct ByteConv {
  ConvGeometry g;
  i64 rows, rows_per_range, run_len, blocks, columns, width;
  const u8* x;
  const float* ranges;
  const u32* w;
  const int* totals;
  const float *scale, *bias, *gain, *shift, *float_residual;
  const u8* byte_residual;
  int* int_y;
  float* float_y;
  u8* byte_y;
  double residual_gain, low, high;

  DEVICE u32 zero(i64 row) const { return (u32)ranges[row / rows_per_range * 2 + 1]; }

  // block reads the 16 terms of a row that meet a block of weights. Those past the end of a run meet zeros.
  DEVICE void block(u32 (&quads)[QUAD], const Origin& origin, u32 padding, i64 group, u32 index) const {
    const u32 channels = g.in_channels / g.groups, per_run = (run_len + TERMS - 1) / TERMS, first = index % per_run * TERMS;
    u32 tap = index / per_run * ((u32)run_len / channels) + first / channels, channel = first % channels;
    const u8* from = x + group * channels;
    i64 pixel = origin.pixel(g, tap);
    if (channels % TERMS == 0 && (u64)x % TERMS == 0) {
      const u64 filler = padding * 0x0101010101010101ull;
      const u128 all = pixel < 0 ? u128{filler, filler} : *(const u128*)(from + pixel * g.in_channels + channel);
      quads[0] = all.low, quads[1] = all.low >> 32, quads[2] = all.high, quads[3] = all.high >> 32;
      return;
    }
#pragma unroll
    for (int q = 0; q < QUAD; q++) {
      quads[q] = 0;
#pragma unroll 1
      for (int i = 0; i < QUAD && first + q * QUAD + i < run_len; i++, channel++) {
        if (channel == channels) channel = 0, pixel = origin.pixel(g, ++tap);
        quads[q] |= (pixel < 0 ? padding : from[pixel * g.in_channels + channel]) << 8 * i;
      }
    }
  }

  // weights returns a quad of a column of a group.
  DEVICE u32 weights(i64 group, i64 column, i64 quad) const {
    return w[((group * width + column) / PANEL * blocks * QUAD + quad) * PANEL + column % PANEL];
  }

  DEVICE void finish(i64 row, i64 channel, int raw) const {
    const i64 i = row * g.out_channels + channel;
    const int sum = (u32)raw - zero(row) * (u32)totals[channel];
    if (int_y) return void(int_y[i] = sum);
    float v = fmaf(sum * scale[channel], ranges[row / rows_per_range * 2], bias[channel]);
    if (float_residual || byte_residual) v = fmaf(float_residual ? float_residual[i] : byte_residual[i], (float)residual_gain, v);
    v = at_most(at_least(v, (float)low), (float)high);
    if (gain) v = fmaf(v, gain[channel], shift[channel]);
    if (byte_y) byte_y[i] = to_byte(v);
    else float_y[i] = v;
  }
};

constexpr int SIDE = 64, OWN = 4, STAGE = BLOCK / SIDE;  // of a tile, of a thread's part of it, and its blocks of terms

// byte_tiles gives each block of threads tiles of SIDE rows by SIDE columns.
DEVICE void byte_tiles(const ByteConv& k) {
  alignas(16) __shared__ u32 xs[STAGE * QUAD][SIDE], ws[STAGE * QUAD][SIDE];
  const i64 bands = (k.columns + SIDE - 1) / SIDE, tiles = (k.rows + SIDE - 1) / SIDE * bands * k.g.groups;
  const u32 line = threadIdx.x % SIDE, stage = threadIdx.x / SIDE;
  const u32 own_row = threadIdx.x / (SIDE / OWN) * OWN, own_column = threadIdx.x % (SIDE / OWN) * OWN;
  for (i64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    const i64 column = tile % bands * SIDE, group = tile / bands % k.g.groups, row = tile / bands / k.g.groups * SIDE;
    const i64 read_row = min(row + line, k.rows - 1);
    const Origin origin(k.g, read_row);
    const u32 padding = k.zero(read_row);
    int sums[OWN][OWN] = {};
    for (u32 first = 0; first < k.blocks; first += STAGE) {
      u32 quads[QUAD] = {};
      const bool inside = first + stage < k.blocks;
      if (inside) k.block(quads, origin, padding, group, first + stage);
      __syncthreads();
#pragma unroll
      for (int q = 0; q < QUAD; q++) {
        xs[stage * QUAD + q][line] = quads[q];
        ws[stage * QUAD + q][line] = inside && column + line < k.width ? k.weights(group, column + line, (first + stage) * QUAD + q) : 0;
      }
      __syncthreads();
#pragma unroll
      for (int q = 0; q < STAGE * QUAD; q++)
#pragma unroll
        for (int i = 0; i < OWN * OWN; i++)
          sums[i / OWN][i % OWN] = dot_bytes(xs[q][own_row + i / OWN], ws[q][own_column + i % OWN], sums[i / OWN][i % OWN]);
    }
#pragma unroll
    for (int i = 0; i < OWN * OWN; i++) {
      const i64 r = row + own_row + i / OWN, c = column + own_column + i % OWN;
      if (r < k.rows && c < k.columns) k.finish(r, group * k.columns + c, sums[i / OWN][i % OWN]);
    }
  }
}
KERNEL(byte_tiles_uint8, BLOCK, byte_tiles)

// byte_rows is for few rows, as in generation. A block of threads takes one panel of one row, and shares out its terms.
DEVICE void byte_rows(const ByteConv& k) {
  constexpr int SHARES = BLOCK / PANEL;
  __shared__ int parts[SHARES][PANEL];
  const i64 panels = k.width / PANEL, jobs = k.rows * panels * k.g.groups;
  const u32 lane = threadIdx.x % PANEL, share = threadIdx.x / PANEL;
  for (i64 job = blockIdx.x; job < jobs; job += gridDim.x) {
    const i64 row = job % k.rows, column = job / k.rows % panels * PANEL + lane, group = job / k.rows / panels;
    const Origin origin(k.g, row);
    const u32 padding = k.zero(row);
    int sum = 0;
    for (u32 index = share; index < k.blocks; index += SHARES) {
      u32 quads[QUAD];
      k.block(quads, origin, padding, group, index);
#pragma unroll
      for (int q = 0; q < QUAD; q++) sum = dot_bytes(quads[q], k.weights(group, column, index * QUAD + q), sum);
    }
    __syncthreads();
    parts[share][lane] = sum;
    __syncthreads();
    if (share > 0 || column >= k.columns) continue;
    for (int i = 1; i < SHARES; i++) sum += parts[i][lane];
    k.finish(row, group * k.columns + column, sum);
  }
}
KERNEL(byte_rows_uint8, BLOCK, byte_rows)

DEVICE void byte_depthwise(const ByteConv& k) {
  FOR_EACH(i, k.rows * k.columns) {
    const i64 row = i / k.columns, channel = i % k.columns;
    const Origin origin(k.g, row);
    const u32 padding = k.zero(row);
    u32 sum = 0;
    for (u32 tap = 0; tap < volume(k.g.kernel); tap++) {
      const i64 pixel = origin.pixel(k.g, tap);
      sum += (pixel < 0 ? padding : k.x[pixel * k.columns + channel]) * k.w[tap * k.width + channel];
    }
    k.finish(row, channel, sum);
  }
}
KERNEL(byte_depthwise_uint8, BLOCK, byte_depthwise)

DEVICE void byte_max_pool(u8* y, const u8* x, const Window& w, i64 n, i64 channels) {
  FOR_EACH(i, n) {
    const Origin origin(w, i / channels);
    u32 largest = 0;
    for (u32 tap = 0; tap < volume(w.kernel); tap++)
      if (const i64 pixel = origin.pixel(w, tap); pixel >= 0) largest = max(largest, (u32)x[pixel * channels + i % channels]);
    y[i] = largest;
  }
}
KERNEL(byte_max_pool_uint8, BLOCK, byte_max_pool)
