// A mock of cuBLAS and cuDNN, which tests copy to the name of each file. It computes only products of
// bfloat16, and fails as they do.
//
//   NN_MOCK_TOO_NEW     a file whose handles cannot be made, as with an older driver
//   NN_MOCK_WORKSPACE   the bytes that each convolution asks for
//   NN_MOCK_REFUSES     makes each convolution refuse when it is run
//   NN_MOCK_NO_TF32     makes a product refuse TF32
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <vector>

CUresult submit_for_library(CUstream stream, std::vector<CUdeviceptr> addresses, std::function<void()> work);

namespace {

constexpr int NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 3000;
constexpr int FLOAT32 = 0, BFLOAT16 = 14, COMPUTE_32F = 68, COMPUTE_TF32 = 77;
constexpr size_t HANDLE_BYTES = 8 << 20;

int create(CUdeviceptr* handle) {
  Dl_info self;
  dladdr((void*)create, &self);
  const char* too_new = getenv("NN_MOCK_TOO_NEW");
  if (too_new && strstr(self.dli_fname, too_new)) return NOT_INITIALIZED;
  return cuMemAlloc(handle, HANDLE_BYTES) ? NOT_INITIALIZED : 0;
}

int destroy(CUdeviceptr handle) { return cuCtxSynchronize() || cuMemFree(handle); }

void need(const char* file) {
  if (dlopen(file, RTLD_LAZY)) return;
  fprintf(stderr, "cannot load %s\n", file);
  abort();
}

int workspace(size_t* bytes) {
  *bytes = getenv("NN_MOCK_WORKSPACE") ? atol(getenv("NN_MOCK_WORKSPACE")) : 0;
  return 0;
}

int convolve() {
  for (const char* file : {"libcudnn_cnn.so.9", "libcudnn_engines_precompiled.so.9", "libcublasLt.so.13"}) need(file);
  return getenv("NN_MOCK_REFUSES") ? NOT_SUPPORTED : 0;
}

CUstream blas_stream;

// Matrix is column-major once it is transposed, if it says so.
struct Matrix {
  CUdeviceptr data;
  int type, leading;
  long long stride;
  bool transposed;

  bool holds(int rows, int columns) const { return leading >= (transposed ? columns : rows); }
  long long at(int batch, long long i, long long j) const { return batch * stride + (transposed ? j + i * leading : i + j * leading); }

  float widened(int batch, int i, int j) const {
    const unsigned bits = unsigned{((const unsigned short*)data)[at(batch, i, j)]} << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
};

int multiply_bfloat16(int batches, int m, int n, int k, float alpha, Matrix a, Matrix b, float beta, Matrix c, int compute) {
  if (a.type != b.type || c.type != FLOAT32 || compute != COMPUTE_32F) return NOT_SUPPORTED;
  if (!a.holds(m, k) || !b.holds(k, n) || !c.holds(m, n)) return INVALID_VALUE;
  return submit_for_library(blas_stream, {a.data, b.data, c.data}, [=] {
    for (int batch = 0; batch < batches; batch++)
      for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
          float sum = 0, &out = ((float*)c.data)[c.at(batch, i, j)];
          for (int term = 0; term < k; term++) sum += a.widened(batch, i, term) * b.widened(batch, term, j);
          out = alpha * sum + (beta == 0 ? 0 : beta * out);
        }
  });
}

const char* describe(int status) { return status == NOT_INITIALIZED ? "not initialised" : "not supported"; }

}  // namespace

#define MATRIX(x) CUdeviceptr x, int x##_type, int x##_leading, long long x##_stride
#define AS_MATRIX(x, transposed) {x, x##_type, x##_leading, x##_stride, transposed}
#define SUCCEEDS(name) int name() { return 0; }
#define DESCRIPTOR(kind) SUCCEEDS(cudnnCreate##kind##Descriptor) SUCCEEDS(cudnnSet##kind##NdDescriptor) SUCCEEDS(cudnnDestroy##kind##Descriptor)
#define PASS(name)                                      \
  int cudnnConvolution##name() { return convolve(); } \
  int cudnnGetConvolution##name##WorkspaceSize(void*, void*, void*, void*, void*, int, size_t* bytes) { return workspace(bytes); }

extern "C" {
int cublasCreate_v2(CUdeviceptr* handle) { return create(handle); }
int cublasDestroy_v2(CUdeviceptr handle) { return destroy(handle); }
const char* cublasGetStatusString(int status) { return describe(status); }
int cublasSetStream_v2(void*, CUstream stream) { return blas_stream = stream, 0; }
SUCCEEDS(cublasSetWorkspace_v2)
int cublasGemmStridedBatchedEx(void*, int a_op, int b_op, int m, int n, int k, const float* alpha, MATRIX(a), MATRIX(b),
                               const float* beta, MATRIX(c), int batches, int compute, int) {
  if (a_type == BFLOAT16 || b_type == BFLOAT16)
    return multiply_bfloat16(batches, m, n, k, *alpha, AS_MATRIX(a, a_op != 0), AS_MATRIX(b, b_op != 0), *beta, AS_MATRIX(c, false), compute);
  return compute == COMPUTE_TF32 && getenv("NN_MOCK_NO_TF32") ? NOT_SUPPORTED : 0;
}

int cudnnCreate(CUdeviceptr* handle) { return need("libcudnn_graph.so.9"), create(handle); }
int cudnnDestroy(CUdeviceptr handle) { return destroy(handle); }
const char* cudnnGetErrorString(int status) { return describe(status); }
size_t cudnnGetCudartVersion() { return need("libcudnn_graph.so.9"), 13000; }
SUCCEEDS(cudnnGraphVersionCheck)
SUCCEEDS(cudnnOpsVersionCheck)
SUCCEEDS(cudnnCnnVersionCheck)
SUCCEEDS(cudnnSetStream)
SUCCEEDS(cudnnSetConvolutionGroupCount)
SUCCEEDS(cudnnSetConvolutionMathType)
DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
PASS(Forward)
PASS(BackwardData)
PASS(BackwardFilter)
}
