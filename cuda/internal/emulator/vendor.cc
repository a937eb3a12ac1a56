// A mock of cuBLAS and cuDNN, which tests copy to the name of each file. It computes nothing, and fails as they do.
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
#include <initializer_list>

namespace {

constexpr int NOT_INITIALIZED = 1, NOT_SUPPORTED = 3000, COMPUTE_TF32 = 77;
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

const char* describe(int status) { return status == NOT_INITIALIZED ? "not initialised" : "not supported"; }

}  // namespace

#define MATRIX void*, int, int, long long  // its data, type, leading dimension and stride
#define SUCCEEDS(name) int name() { return 0; }
#define DESCRIPTOR(kind) SUCCEEDS(cudnnCreate##kind##Descriptor) SUCCEEDS(cudnnSet##kind##NdDescriptor) SUCCEEDS(cudnnDestroy##kind##Descriptor)
#define PASS(name)                                      \
  int cudnnConvolution##name() { return convolve(); } \
  int cudnnGetConvolution##name##WorkspaceSize(void*, void*, void*, void*, void*, int, size_t* bytes) { return workspace(bytes); }

extern "C" {
int cublasCreate_v2(CUdeviceptr* handle) { return create(handle); }
int cublasDestroy_v2(CUdeviceptr handle) { return destroy(handle); }
const char* cublasGetStatusString(int status) { return describe(status); }
SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2)
int cublasGemmStridedBatchedEx(void*, int, int, int, int, int, void*, MATRIX, MATRIX, void*, MATRIX, int, int compute, int) {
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
