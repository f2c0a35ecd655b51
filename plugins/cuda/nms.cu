// rsedge_cuda_select: one memset and one kernel, whatever the number of rounds. nms_kernel.cuh has the algorithm.
#include "arguments.h"
#include "rsedge_cuda.h"
#include "nms_kernel.cuh"

namespace rsedge {
namespace {

constexpr int kMaxThreads = 1024;

struct NmsArguments {
  rsedge_predictions in;
  rsedge_suppression rule;
  rsedge_detections out;
  void* workspace;
  int first_picture;
};

__global__ void __launch_bounds__(kMaxThreads, 1) nms_kernel(const NmsArguments job) {
  __shared__ int starts[kBuckets + 1];
  const int picture = job.first_picture + blockIdx.y;
  const Workspace space(job.workspace, job.in.pictures, boxes_per_picture(job.in), picture);
  NmsKernel(job.in, job.rule, job.out, space, picture, starts).run();
}

// A block to each multiprocessor, which is as many as are sure to run at once, shared out among the pictures.
cudaError_t launch(NmsArguments job, cudaStream_t stream) {
  int device = 0, multiprocessors = 0, threads = 0;
  cudaError_t status = cudaGetDevice(&device);
  if (!status) status = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  if (!status) status = cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerBlock, device);
  if (!status) status = cudaMemsetAsync(job.workspace, 0, job.in.pictures * sizeof(Counters), stream);
  threads = smaller(threads, kMaxThreads);

  for (; !status && job.first_picture < job.in.pictures; job.first_picture += multiprocessors) {
    const int pictures = smaller(job.in.pictures - job.first_picture, multiprocessors);
    const int blocks = clamp(divide_up(boxes_per_picture(job.in), threads / kWarp), 1, multiprocessors / pictures);
    void* arguments[] = {&job};
    status = cudaLaunchCooperativeKernel(nms_kernel, dim3(blocks, pictures), dim3(threads), arguments, 0, stream);
  }
  return status;
}

}  // namespace
}  // namespace rsedge

size_t rsedge_cuda_workspace_bytes(int32_t pictures, int32_t boxes_per_picture) {
  using namespace rsedge;
  return check_sizes(pictures, boxes_per_picture, 1) ? 0 : Workspace::bytes(pictures, boxes_per_picture);
}

const char* rsedge_cuda_select(const rsedge_predictions* in, const rsedge_suppression* rule,
                               const rsedge_detections* out, void* workspace, size_t workspace_bytes, void* stream) {
  using namespace rsedge;
  if (const char* problem = check_nms_arguments(in, rule, out)) return problem;
  if (in->pictures == 0) return nullptr;
  if (!workspace || uintptr_t(workspace) % 16) return "the workspace must be aligned to 16 bytes, and not NULL";
  if (workspace_bytes < Workspace::bytes(in->pictures, boxes_per_picture(*in))) {
    return "the workspace is smaller than rsedge_cuda_workspace_bytes asks for";
  }
  return describe(launch({*in, *rule, *out, workspace, 0}, cudaStream_t(stream)));
}
