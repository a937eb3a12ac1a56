// Convolution's input as a matrix [in_channels·taps, batch·pitch], where a sample's outputs take the first columns
// of its pitch. The host keeps every size and position below 2^31.
#include "bfloat16.cuh"
#include "window.cuh"

// unfold_input writes that matrix in bfloat16, with zeros for padding and in the spare columns.
DEVICE void unfold_input(u16* matrix, const float* x, i64 pitch, const ConvGeometry& g) {
  const u32 columns = g.batch * pitch, size[AXES] = {(u32)g.in[0], (u32)g.in[1], (u32)g.in[2]};
  FOR_EACH(i, g.in_channels * columns) {
    const u32 channel = (u32)i / columns, column = (u32)i % columns, position = column % (u32)pitch, plane = volume(g.out);
    u32 unused;
    const Place<u32> window = position < plane ? output_window(g, column / (u32)pitch * plane + position, unused) : Place<u32>::nowhere();
    u16* to = matrix + channel * volume(g.kernel) * columns + column;
    for (u32 z = 0; z < (u32)g.kernel[0]; z++)
      for (u32 y = 0; y < (u32)g.kernel[1]; y++)
        for (u32 k = 0; k < (u32)g.kernel[2]; k++, to += columns) {
          const auto tap = Place<u32>::in_plane(channel, z * (u32)g.dilation[0], y * (u32)g.dilation[1], k * (u32)g.dilation[2], size);
          *to = to_bfloat16(read(x, size, window, tap));
        }
  }
}
KERNEL(unfold, BLOCK, unfold_input)

// output_under returns the output along an axis whose tap k lies at a position of the input, or -1.
DEVICE int output_under(const Window& g, int a, int position, int k) {
  const int reach = position + (int)g.pad_begin[a] - k * (int)g.dilation[a], stride = g.stride[a];
  const int o = stride == 1 ? reach : reach / stride;
  return reach >= 0 && o * stride == reach && o < (int)g.out[a] ? o : -1;
}

// fold_gradient sets dx from the gradient of the matrix. Each element gathers its own terms, in order.
DEVICE void fold_gradient(float* dx, const float* matrix, i64 pitch, const ConvGeometry& g) {
  const i64 columns = g.batch * pitch;
  FOR_EACH(i, g.batch * g.in_channels * volume(g.in)) {
    u32 at[AXES];
    const u32 plane = unravel((u32)i, g.in, at), sample = plane / (u32)g.in_channels, channel = plane % (u32)g.in_channels;
    const float* taps = matrix + channel * volume(g.kernel) * columns + sample * pitch;
    float sum = 0;
    for (int z = 0; z < (int)g.kernel[0]; z++)
      for (int y = 0; y < (int)g.kernel[1]; y++) {
        const int slice = output_under(g, 0, at[0], z), row = output_under(g, 1, at[1], y);
        for (int k = 0; k < (int)g.kernel[2]; k++, taps += columns) {
          const int column = output_under(g, 2, at[2], k);
          if ((slice | row | column) >= 0) sum += taps[(slice * (int)g.out[1] + row) * (int)g.out[2] + column];
        }
      }
    dx[i] = sum;
  }
}
KERNEL(fold, BLOCK, fold_gradient)
