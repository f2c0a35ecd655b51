// What pycuda cannot do or tell: CUDA graph capture, and the version of the runtime in this library.
#include "launch.cuh"
#include "rsedge_cuda.h"

using rsedge::describe;

int32_t rsedge_cuda_version() { return CUDART_VERSION; }

// Thread-local, so that other threads may allocate and synchronise meanwhile.
const char* rsedge_cuda_begin_capture(void* stream) {
  return describe(cudaStreamBeginCapture(cudaStream_t(stream), cudaStreamCaptureModeThreadLocal));
}

const char* rsedge_cuda_end_capture(void* stream, void** graph) {
  if (!graph) return "graph must not be NULL";
  *graph = nullptr;
  cudaGraph_t recorded = nullptr;
  if (const char* problem = describe(cudaStreamEndCapture(cudaStream_t(stream), &recorded))) return problem;

  size_t nodes = 0;
  cudaGraphExec_t runnable = nullptr;
  const char* problem = describe(cudaGraphGetNodes(recorded, nullptr, &nodes));
  if (!problem && nodes == 0) problem = "nothing was queued on the stream during the capture";
  if (!problem) problem = describe(cudaGraphInstantiateWithFlags(&runnable, recorded, 0));
  cudaGraphDestroy(recorded);
  if (!problem) *graph = runnable;
  return problem;
}

const char* rsedge_cuda_launch_graph(void* graph, void* stream) {
  if (!graph) return "the graph was never captured, or has been destroyed";
  return describe(cudaGraphLaunch(cudaGraphExec_t(graph), cudaStream_t(stream)));
}

const char* rsedge_cuda_destroy_graph(void* graph) {
  return graph ? describe(cudaGraphExecDestroy(cudaGraphExec_t(graph))) : nullptr;
}
