// A mock of what Open MPI and UCX do on an RDMA network, for LD_PRELOAD. It ends a process that would have been harmed.
//
// They remember the pages behind each buffer until it is freed in a way that they can see, and a card goes on using
// those pages even if the process has given them back. UCX also takes some signals, without SA_ONSTACK.
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, MAX_REGIONS = 1 << 16 };

static struct { char *start, *end; } regions[MAX_REGIONS];
static int count;

static void fail(const char* why) {
  fprintf(stderr, "mock network: %s\n", why);
  _Exit(9);
}

static void remember(const void* buffer, size_t bytes) {
  char *start = (char*)buffer, *end = start + bytes;
  if (buffer == MPI_IN_PLACE || bytes < PAGE) return;  // short messages are copied
  for (int i = 0; i < count; i++)
    if (regions[i].start == start && regions[i].end >= end) return;
  if (count == MAX_REGIONS) fail("too many buffers");
  regions[count].start = start, regions[count++].end = end;
}

static void check_pages(void) {
  for (int i = 0; i < count; i++)
    for (char* page = regions[i].start - (uintptr_t)regions[i].start % PAGE; page < regions[i].end; page += PAGE) {
      unsigned char resident = 0;
      if (mincore(page, PAGE, &resident) || !(resident & 1)) fail("the pages of a registered buffer have been given back");
    }
}

static size_t size_of(int elements, MPI_Datatype type) {
  int width;
  PMPI_Type_size(type, &width);
  return (size_t)elements * width;
}

static void take_signal(int signal) { fail("a signal came to the network's handler"); }

int MPI_Init_thread(int* argc, char*** argv, int wanted, int* level) {
  const int code = PMPI_Init_thread(argc, argv, wanted, level);
  const struct sigaction action = {.sa_handler = take_signal};
  sigaction(SIGHUP, &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
  return code;
}

int MPI_Free_mem(void* memory) {
  for (int i = count - 1; i >= 0; i--)
    if (regions[i].start == memory) regions[i] = regions[--count];
  return PMPI_Free_mem(memory);
}

int MPI_Bcast(void* data, int n, MPI_Datatype type, int root, MPI_Comm comm) {
  remember(data, size_of(n, type));
  return PMPI_Bcast(data, n, type, root, comm);
}

int MPI_Allgatherv(const void* mine, int n, MPI_Datatype type, void* all, const int* sizes, const int* starts, MPI_Datatype all_type,
                   MPI_Comm comm) {
  int ranks;
  PMPI_Comm_size(comm, &ranks);
  if (mine != MPI_IN_PLACE) remember(mine, size_of(n, type));
  remember(all, size_of(starts[ranks - 1] + sizes[ranks - 1], all_type));
  return PMPI_Allgatherv(mine, n, type, all, sizes, starts, all_type, comm);
}

int MPI_Iallreduce(const void* from, void* to, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Request* request) {
  remember(to, size_of(n, type));
  return PMPI_Iallreduce(from, to, n, type, op, comm, request);
}

int MPI_Finalize(void) {
  check_pages();
  return PMPI_Finalize();
}
