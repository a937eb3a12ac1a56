// A stand-in for libcuda.so.1 that runs our kernels' source on the host. It is test equipment.
//
// It has two devices: 0 runs threads in rising order and 1 in falling order. Work waits in its
// stream until the host asks for its result. Device memory starts as NaN, ends at a guard page,
// and is accessible only while work that was given its address runs. NN_STAND_IN_MIB sets how much there is.
// They have the limits of an H100, or with NN_STAND_IN_TURING those of the oldest GPU that we support.
#include <cuda.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "emulator.h"

using Work = std::function<void()>;

struct CUctx_st { int device; };
struct CUmod_st { std::string ptx; };
struct CUgraph_st { std::vector<Work> work; };
struct CUgraphExec_st { std::vector<Work> work; };
struct CUevent_st { uint64_t after = 0; };  // how much work had been queued when it was recorded
struct CUstream_st { CUgraph capture = nullptr; };

namespace {

constexpr size_t PAGE = 4096, ALIGNMENT = 256, DEFAULT_SHARED_BYTES = 48 << 10;
constexpr size_t OBJECT_BYTES = 1 << 20;  // must be free to make a module, a graph, a stream or an event
const size_t MEMORY_BYTES = size_t(getenv("NN_STAND_IN_MIB") ? atoi(getenv("NN_STAND_IN_MIB")) : 4096) << 20;
const bool TURING = getenv("NN_STAND_IN_TURING");
const int CAPABILITY = TURING ? 75 : 90;
const size_t SHARED_BYTES = TURING ? 64 << 10 : emulator::MAX_SHARED_BYTES;

struct Allocation {
  char* pages;
  size_t page_bytes, bytes;
  bool open;
};

std::mutex mutex;
CUctx_st contexts[] = {{0}, {1}};
thread_local CUcontext context;
bool initialised;
std::map<CUdeviceptr, Allocation> allocations;
size_t allocated_bytes;
std::vector<Allocation*> opened;
std::map<CUfunction, size_t> shared_limits;
std::deque<Work> pending;  // of all streams
uint64_t finished;

struct Capture {
  CUcontext context;
  bool broken;
};
std::map<CUstream, Capture> captures;

// Every call that needs a context starts with this.
#define ENTER                           \
  const std::lock_guard lock(mutex);    \
  if (!context) return CUDA_ERROR_INVALID_CONTEXT

Allocation* holding(CUdeviceptr address, size_t bytes) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto& [start, allocation] = *--after;
  return address + bytes <= start + allocation.bytes ? &allocation : nullptr;
}

// open makes the allocation at an address, if there is one, accessible until the host next has control.
void* open(CUdeviceptr address) {
  Allocation* allocation = holding(address, 1);
  if (allocation && !allocation->open) {
    mprotect(allocation->pages, allocation->page_bytes, PROT_READ | PROT_WRITE);
    allocation->open = true;
    opened.push_back(allocation);
  }
  return reinterpret_cast<void*>(address);
}

CUresult finish(uint64_t until = UINT64_MAX) {
  for (; finished < until && !pending.empty(); finished++) {
    pending.front()();
    pending.pop_front();
  }
  for (Allocation* allocation : opened) {
    mprotect(allocation->pages, allocation->page_bytes, PROT_NONE);
    allocation->open = false;
  }
  opened.clear();
  return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, Work work) {
  if (!stream) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture) stream->capture->work.push_back(std::move(work));
  else pending.push_back(std::move(work));
  return CUDA_SUCCESS;
}

template <class Handle> CUresult destroy(Handle handle) {
  ENTER;
  delete handle;
  return CUDA_SUCCESS;
}

template <class T> CUresult create(T** handle, T value = {}) {
  ENTER;
  if (MEMORY_BYTES - allocated_bytes < OBJECT_BYTES) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = new T(std::move(value));
  return CUDA_SUCCESS;
}

template <class T, class Value> CUresult answer(T* out, Value value) {
  *out = value;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace

CUresult cuInit(unsigned) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  initialised = !visible || *visible;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) { return answer(count, std::size(contexts)); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return answer(bytes, MEMORY_BYTES); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* primary, CUdevice device) { return answer(primary, &contexts[device]); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext current) { return answer(&context, current); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  strncpy(name, "stand-in", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 2);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, SHARED_BYTES);
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return answer(value, 1);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, CAPABILITY / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, CAPABILITY % 10);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  ENTER;
  *total = MEMORY_BYTES;
  return answer(free, MEMORY_BYTES - allocated_bytes);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  ENTER;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > MEMORY_BYTES - allocated_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t page_bytes = (bytes + PAGE - 1) / PAGE * PAGE;
  void* mapped = mmap(nullptr, page_bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  char* pages = static_cast<char*>(mapped) + PAGE;
  const CUdeviceptr start = reinterpret_cast<CUdeviceptr>(pages + page_bytes - bytes) / ALIGNMENT * ALIGNMENT;
  allocations[start] = {pages, page_bytes, bytes, false};
  allocated_bytes += bytes;
  pending.push_back([=] { memset(open(start), 0xff, bytes); });
  return answer(address, start);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER;
  finish();
  const auto found = allocations.extract(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  munmap(found.mapped().pages - PAGE, found.mapped().page_bytes + 2 * PAGE);
  allocated_bytes -= found.mapped().bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  ENTER;
  return answer(memory, aligned_alloc(PAGE, (bytes + PAGE - 1) / PAGE * PAGE));
}

CUresult cuMemFreeHost(void* memory) {
  ENTER;
  finish();
  free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t bytes, CUstream stream) {
  ENTER;
  return holding(dst, bytes) ? submit(stream, [=] { memcpy(open(dst), src, bytes); }) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t bytes, CUstream stream) {
  ENTER;
  return holding(src, bytes) ? submit(stream, [=] { memcpy(dst, open(src), bytes); }) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const char *ptx = static_cast<const char*>(image), *target = strstr(ptx, ".target sm_");
  return target && atoi(strchr(target, '_') + 1) <= CAPABILITY ? create(module, {ptx}) : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleUnload(CUmodule module) { return destroy(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER;
  const emulator::Kernel* kernel = emulator::find_kernel(name);
  if (!kernel || module->ptx.find(".entry " + std::string(name) + "(") == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  return answer(function, (CUfunction)kernel);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || size_t(value) > SHARED_BYTES)
    return CUDA_ERROR_INVALID_VALUE;
  shared_limits[function] = value;
  return CUDA_SUCCESS;
}

static CUresult submit_launch(const emulator::Launch& launch, CUstream stream, const void* parameters, size_t bytes) {
  ENTER;
  const auto [kernel, grid, block, shared_bytes, together] = launch;
  const auto* words = static_cast<const uint64_t*>(parameters);
  const size_t threads = size_t{block.x} * block.y * block.z;
  const bool grid_fits = grid.x - 1 < INT32_MAX && grid.y - 1 < UINT16_MAX && grid.z - 1 < UINT16_MAX;
  const bool block_fits = threads - 1 < kernel->max_threads && block.z <= 64;
  const bool shared_fits = shared_bytes <= shared_limits.emplace((CUfunction)kernel, DEFAULT_SHARED_BYTES).first->second;
  if (!grid_fits || !block_fits || !shared_fits) return CUDA_ERROR_INVALID_VALUE;
  if (together && (threads + 31) / 32 * 32 * grid.x * grid.y * grid.z > emulator::MAX_THREADS) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  if (bytes != kernel->argument_bytes || bytes > 4096) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  return submit(stream, [launch, arguments = std::vector(words, words + bytes / 8), backwards = context->device == 1] {
    for (uint64_t word : arguments) open(word);
    emulator::execute(launch, arguments.data(), backwards);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void**, void** extra) {
  return submit_launch({(emulator::Kernel*)function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, false},
                       stream, extra[1], *static_cast<size_t*>(extra[3]));
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters) {
  const auto* kernel = (emulator::Kernel*)function;
  return submit_launch({kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, true},
                       stream, parameters[0], kernel->argument_bytes);
}

// submit_for_library lets the mock libraries queue work on some device memory.
CUresult submit_for_library(CUstream stream, std::vector<CUdeviceptr> addresses, Work work) {
  ENTER;
  return submit(stream, [=] {
    for (CUdeviceptr address : addresses) open(address);
    work();
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER;
  if (!stream->capture) return finish();
  captures[stream].broken = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

// cuStreamQuery lets one piece of work run, so that the host sees the device part of the way through.
CUresult cuStreamQuery(CUstream stream) {
  ENTER;
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  finish(finished + 1);
  return pending.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return create(event); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream) {
  ENTER;
  return answer(&event->after, finished + pending.size());
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER;
  return finish(event->after);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  ENTER;
  if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = new CUgraph_st;
  captures[stream] = {context, false};
  return CUDA_SUCCESS;
}

// cuCtxSynchronize breaks the recordings of all streams, as the real one does.
CUresult cuCtxSynchronize() {
  ENTER;
  CUresult result = finish();
  for (auto& [stream, capture] : captures)
    if (capture.context == context) capture.broken = true, result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return result;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER;
  *graph = stream->capture;
  stream->capture = nullptr;
  if (!*graph) return CUDA_ERROR_ILLEGAL_STATE;
  return captures.extract(stream).mapped().broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) { return create(executable, {graph->work}); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER;
  for (const Work& work : executable->work) submit(stream, work);
  return CUDA_SUCCESS;
}
