/* The work before and after the network, on a GPU. None of it needs TensorRT.
 *
 * Arrays are in device memory; single structs are read on the host during the call. A kernel is queued on `stream`
 * (a CUstream or cudaStream_t) in the calling thread's current context, with no allocation and no host sync, so a CUDA
 * graph can capture it. Errors are returned as in rsedge.h.
 */
#ifndef RSEDGE_CUDA_H
#define RSEDGE_CUDA_H

#include <stddef.h>

#include "rsedge.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The CUDA that built this library, as 12060 for 12.6. The driver must run that major version. Needs no driver. */
RSEDGE_API int32_t rsedge_cuda_version(void);

/* The network's input: [pictures, view_count, 3, height, width], RGB in 0..1. */
typedef struct {
  void* values;
  int32_t pictures, view_count, width, height;
  int32_t half; /* FP16 if set, FP32 otherwise */
} rsedge_tensor;

/* Cut every view out of every picture. Both are arrays on the device, so one captured graph can serve frames at
 * changing addresses. Every value of the tensor is written, and nothing outside a picture is read. */
RSEDGE_API const char* rsedge_cuda_letterbox(const rsedge_picture* pictures, const rsedge_view* views,
                                             const rsedge_tensor* tensor, void* stream);

/* The scratch memory that rsedge_cuda_select needs, or 0 past the limits. It need not be cleared. */
RSEDGE_API size_t rsedge_cuda_workspace_bytes(int32_t pictures, int32_t boxes_per_picture);

/* rsedge_select on the GPU. The workspace is aligned to 16 bytes. */
RSEDGE_API const char* rsedge_cuda_select(const rsedge_predictions* predictions, const rsedge_suppression* suppression,
                                          const rsedge_detections* detections, void* workspace, size_t workspace_bytes,
                                          void* stream);

/* Record what this thread queues on `stream`, to replay it with one launch. Ending a capture that failed, or that
 * recorded nothing, is an error: replaying it would leave the last results in place. */
RSEDGE_API const char* rsedge_cuda_begin_capture(void* stream);
RSEDGE_API const char* rsedge_cuda_end_capture(void* stream, void** graph);
RSEDGE_API const char* rsedge_cuda_launch_graph(void* graph, void* stream);
RSEDGE_API const char* rsedge_cuda_destroy_graph(void* graph);

#ifdef __cplusplus
}
#endif
#endif
