//go:build mpi

#include "world.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_PENDING = 64, POLL_MICROSECONDS = 200, LEAST_STAGING_BYTES = 1 << 20 };

// lock keeps MPI's calls apart, as MPI_THREAD_SERIALIZED asks, and guards the rest.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static MPI_Request requests[MAX_PENDING];
static int ranks, own_rank, pending, stopped, failure;

// Gathers and broadcasts pass through staging. A network may remember the pages of any buffer until it sees
// them freed, and it cannot see Go do that.
static char* staging;
static int staging_bytes;

// TRY makes a call unless one has failed, after which MPI's state is undefined.
#define TRY(call) (failure = failure ? failure : (call))

static int unlock(void) {
  const int code = failure;
  pthread_mutex_unlock(&lock);
  return code;
}

// keeping_signals calls f, and then gives Go back its handlers. Those of the libraries that MPI loads
// would hide faults and hang-ups from it, and would run on a goroutine's small stack.
static void keeping_signals(void (*f)(void)) {
  struct sigaction handlers[NSIG];
  int known[NSIG];
  for (int i = 1; i < NSIG; i++) known[i] = sigaction(i, NULL, &handlers[i]) == 0;
  f();
  for (int i = 1; i < NSIG; i++)
    if (known[i]) sigaction(i, &handlers[i], NULL);
}

static void start(void) {
  int level;
  // For a sum in place, Open MPI would pass the whole buffer up a tree and down again. Rabenseifner's
  // way has each rank send under twice the buffer, however many there are.
  setenv("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3", 0);
  // UCX would have SIGHUP and the faults while MPI starts.
  setenv("UCX_DEBUG_SIGNO", "0", 0);
  setenv("UCX_ERROR_SIGNALS", "", 0);
  TRY(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level));
  TRY(level < MPI_THREAD_SERIALIZED ? MPI_ERR_UNSUPPORTED_OPERATION : MPI_SUCCESS);
}

static void finish(void) {
  if (staging) TRY(MPI_Free_mem(staging));
  TRY(MPI_Finalize());
}

int world_open(int* rank, int* size, int* machine) {
  static int first;
  MPI_Comm local;
  keeping_signals(start);
  TRY(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  TRY(MPI_Comm_rank(MPI_COMM_WORLD, rank));
  TRY(MPI_Comm_size(MPI_COMM_WORLD, size));
  ranks = *size, first = own_rank = *rank;
  TRY(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local));
  TRY(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, local));
  *machine = first;
  return TRY(MPI_Comm_free(&local));
}

// Open MPI advances a sum only during a call. This loop makes those calls while Go's own threads
// are all in the backward pass, where a goroutine would get no turn.
int world_serve(void) {
  pthread_mutex_lock(&lock);
  while (!stopped) {
    int done = 0;
    if (pending == 0 || failure) {
      pthread_cond_wait(&changed, &lock);
    } else if (TRY(MPI_Testall(pending, requests, &done, MPI_STATUSES_IGNORE)) || done) {
      pending = 0;
    } else {
      unlock();
      usleep(POLL_MICROSECONDS);
      pthread_mutex_lock(&lock);
    }
  }
  keeping_signals(finish);
  return unlock();
}

void world_stop(void) {
  pthread_mutex_lock(&lock);
  stopped = 1;
  pthread_cond_signal(&changed);
  unlock();
}

// stage makes room in staging, and returns whether all is well.
static int stage(int bytes) {
  if (staging && bytes <= staging_bytes) return !failure;
  if (staging) TRY(MPI_Free_mem(staging));
  staging_bytes = bytes < LEAST_STAGING_BYTES ? LEAST_STAGING_BYTES : bytes;
  return !TRY(MPI_Alloc_mem(staging_bytes, MPI_INFO_NULL, &staging));
}

int world_gather(void* all, const int* sizes, const int* starts, const void* mine) {
  pthread_mutex_lock(&lock);
  const int total = starts[ranks];
  if (stage(total)) {
    if (sizes[own_rank]) memcpy(staging + starts[own_rank], mine, sizes[own_rank]);
    TRY(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, staging, sizes, starts, MPI_BYTE, MPI_COMM_WORLD));
    if (total) memcpy(all, staging, total);
  }
  return unlock();
}

int world_broadcast(void* data, int size) {
  pthread_mutex_lock(&lock);
  if (stage(size)) {
    if (own_rank == 0) memcpy(staging, data, size);
    TRY(MPI_Bcast(staging, size, MPI_BYTE, 0, MPI_COMM_WORLD));
    if (own_rank != 0) memcpy(data, staging, size);
  }
  return unlock();
}

static void wait_for_all(void) {
  TRY(MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE));
  pending = 0;
}

int world_start_sum(void* floats, int count, int width) {
  pthread_mutex_lock(&lock);
  MPI_Datatype type = width == 4 ? MPI_FLOAT : MPI_DOUBLE;
  if (pending == MAX_PENDING) wait_for_all();
  if (count < ranks) {  // too few for Rabenseifner's way
    TRY(MPI_Allreduce(MPI_IN_PLACE, floats, count, type, MPI_SUM, MPI_COMM_WORLD));
  } else {
    TRY(MPI_Iallreduce(MPI_IN_PLACE, floats, count, type, MPI_SUM, MPI_COMM_WORLD, &requests[pending++]));
  }
  const int code = unlock();
  pthread_cond_signal(&changed);
  return code;
}

int world_wait(void) {
  pthread_mutex_lock(&lock);
  wait_for_all();
  return unlock();
}
