// Each function returns an MPI error code, and may be called from any thread.
#include <mpi.h>

// The thread that calls world_open then calls world_serve, which returns after world_stop.
int world_open(int* rank, int* size, int* machine);
int world_serve(void);
void world_stop(void);

// starts ends with the length of all.
int world_gather(void* all, const int* sizes, const int* starts, const void* mine);
int world_broadcast(void* data, int size);
// MPI uses floats, which are of width 4 or 8, until world_wait returns. Their pages must last until it ends.
int world_start_sum(void* floats, int count, int width);
int world_wait(void);
