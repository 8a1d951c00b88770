// Times MPI_Allreduce as `ringside bench` times its own. Usage: allreduce_mpi BYTES ITERATIONS CYCLES
// Each cycle prints the microseconds of one operation, out of place and in place.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The CPU device's buffers are made the same way.
static float *allocate(size_t bytes) {
  float *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED) MPI_Abort(MPI_COMM_WORLD, 1);
  madvise(buffer, bytes, MADV_HUGEPAGE);
  return memset(buffer, 0, bytes);
}

static void sum(const void *send, float *recv, int count) {
  MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static double microseconds(const void *send, float *recv, int count, int iterations, int ranks) {
  sum(send, recv, count);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int i = 0; i < iterations; i++) sum(send, recv, count);
  double elapsed = MPI_Wtime() - start;
  MPI_Allreduce(MPI_IN_PLACE, &elapsed, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return elapsed / ranks / iterations * 1e6;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  if (argc != 4) MPI_Abort(MPI_COMM_WORLD, 2);
  int rank, ranks, count = atoi(argv[1]) / sizeof(float), iterations = atoi(argv[2]), cycles = atoi(argv[3]);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *send = allocate(count * sizeof(float)), *recv = allocate(count * sizeof(float));
  for (int cycle = 0; cycle < cycles; cycle++) {
    double out_of_place = microseconds(send, recv, count, iterations, ranks);
    double in_place = microseconds(MPI_IN_PLACE, recv, count, iterations, ranks);
    if (rank == 0) printf("%f %f\n", out_of_place, in_place);
  }
  return MPI_Finalize();
}
