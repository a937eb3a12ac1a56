// Index buffers of any type, and how a kernel reports an index that is out of range.
#pragma once
#include "common.cuh"

// The values of Go's reflect.Kind.
enum Kind { INT = 2, INT8, INT16, INT32, INT64, UINT, UINT8, UINT16, UINT32, UINT64, UINTPTR, FLOAT32, FLOAT64 };

DEVICE i64 load_integer(const void* data, i64 kind, i64 i) {
  switch (kind) {
    case UINT32: return ((const u32*)data)[i];
    case INT32: return ((const int*)data)[i];
    case UINT16: return ((const u16*)data)[i];
    case UINT8: return ((const u8*)data)[i];
  }
  return ((const i64*)data)[i];
}

DEVICE void store_integer(void* data, i64 kind, i64 i, i64 value) {
  switch (kind) {
    case UINT32: case INT32: ((u32*)data)[i] = value; return;
    case UINT16: ((u16*)data)[i] = value; return;
    case UINT8: ((u8*)data)[i] = value; return;
  }
  ((i64*)data)[i] = value;
}

// Fault is a kernel.IndexError. Its source is the index buffer, or 0 if there is no fault.
struct Fault { u64 source; i64 index, position, limit; };

// Status holds the lowest bad position in the first bad buffer. It is mirrored in host
// memory, so that a run without a fault has nothing to copy back.
struct Status {
  Fault* mirror;
  u64 lock;
  Fault fault;
};

__device__ __noinline__ void report_fault(Status* status, u64 source, i64 index, i64 position, i64 limit) {
  volatile Fault& known = status->fault;
  auto is_news = [&] { return known.source == 0 || (known.source == source && position < known.position); };
  while (is_news()) {
    if (atomicCAS(&status->lock, 0ull, 1ull) != 0) continue;
    __threadfence();
    if (is_news()) {
      known.position = position;
      __threadfence();
      known.source = source;
      *status->mirror = {source, index, position, limit};
    }
    __threadfence_system();
    atomicExch(&status->lock, 0ull);
  }
}

// Indices is the argument that queue.indices makes.
struct Indices {
  void* data;
  i64 kind;
  Status* status;

  DEVICE i64 operator[](i64 position) const { return load_integer(data, kind, position); }
  DEVICE void set(i64 position, i64 value) const { store_integer(data, kind, position, value); }

  // checked returns the index at a position, or reports it and returns -1 if it is outside [0, limit).
  DEVICE i64 checked(i64 position, i64 limit) const {
    const i64 index = (*this)[position];
    if ((u64)index < (u64)limit) return index;
    report_fault(status, (u64)data, index, position, limit);
    return -1;
  }

  // faulted tells whether an earlier launch has reported an index that the host has yet to hear of.
  DEVICE bool faulted() const { return status->fault.source != 0; }
};
