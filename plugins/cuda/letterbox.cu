// Letterbox: cut views out of pictures, scale each into a network input, and pad the rest with grey.
//
// In:      pictures [P], BGR, NV12 or I420; views [V].
// Out:     tensor [P, V, 3, h, w] RGB in 0..1; every value is written.
// Launch:  one thread per output pixel, so that stores are coalesced.
// Numbers: those of sampling.h, and so the very pixels that rsedge_letterbox gives.
#include <cuda_fp16.h>

#include "launch.cuh"
#include "rsedge_cuda.h"
#include "sampling.h"

namespace rsedge {
namespace {

constexpr int kBlockWidth = 32, kBlockHeight = 8, kBlockThreads = kBlockWidth * kBlockHeight;
constexpr int kMaxSide = 1 << 15;

struct Rgb {
  int red, green, blue;
};

__device__ __forceinline__ int blend(int top_left, int top_right, int low_left, int low_right, Taps x, Taps y) {
  return blend_down(blend_across(top_left, top_right, x.before_weight, x.after_weight),
                    blend_across(low_left, low_right, x.before_weight, x.after_weight), int16_t(y.before_weight),
                    int16_t(y.after_weight));
}

// Pixel (x, y) of a plane that is scaled to `width` by `height`.
__device__ __forceinline__ int sample(Plane plane, int x, int y, int width, int height) {
  const Taps xs = taps(x, plane.width, width), ys = taps(y, plane.height, height);
  const uint8_t *top = plane.row(ys.before), *low = plane.row(ys.after);
  const int left = xs.before * plane.step, right = xs.after * plane.step;
  return blend(top[left], top[right], low[left], low[right], xs, ys);
}

__device__ __forceinline__ Rgb scaled_yuv(const rsedge_picture& picture, int x, int y, int width, int height) {
  const YuvPlanes planes = planes_of(picture);
  const int luma = sample(planes.y, x, y, width, height);
  const int u = sample(planes.u, x, y, width, height), v = sample(planes.v, x, y, width, height);
  const ColourSpace colours = colour_space_of(picture);
  return {colours.red.level(luma, u, v), colours.green.level(luma, u, v), colours.blue.level(luma, u, v)};
}

// Pixel (x, y) of a window. Past the picture's edge, the edge is repeated.
__device__ __forceinline__ Rgb pixel(const rsedge_picture& picture, rsedge_window window, int x, int y) {
  x = int(clamp<int64_t>(int64_t(window.x) + x, 0, picture.width - 1));
  y = int(clamp<int64_t>(int64_t(window.y) + y, 0, picture.height - 1));
  if (picture.format != RSEDGE_BGR) return scaled_yuv(picture, x, y, picture.width, picture.height);
  const uint8_t* bgr = picture.planes[0] + ptrdiff_t(y) * picture.pitches[0] + ptrdiff_t(x) * 3;
  return {bgr[2], bgr[1], bgr[0]};
}

__device__ __forceinline__ Rgb view_pixel(const rsedge_picture& picture, rsedge_window source, rsedge_window target,
                                          int column, int row) {
  const int64_t inside_x = int64_t(column) - target.x, inside_y = int64_t(row) - target.y;
  const bool is_padding = inside_x < 0 || inside_y < 0 || inside_x >= target.width || inside_y >= target.height;
  const bool is_empty = picture.width < 1 || picture.height < 1 || source.width < 1 || source.height < 1;
  if (is_padding || is_empty) return {kPadGrey, kPadGrey, kPadGrey};

  const int x = int(inside_x), y = int(inside_y);
  const bool is_whole = source.width == picture.width && source.height == picture.height;
  if (is_whole && picture.format != RSEDGE_BGR) return scaled_yuv(picture, x, y, target.width, target.height);
  if (source.width == target.width && source.height == target.height) return pixel(picture, source, x, y);

  const Taps xs = taps(x, source.width, target.width), ys = taps(y, source.height, target.height);
  const Rgb a = pixel(picture, source, xs.before, ys.before), b = pixel(picture, source, xs.after, ys.before);
  const Rgb c = pixel(picture, source, xs.before, ys.after), d = pixel(picture, source, xs.after, ys.after);
  return {blend(a.red, b.red, c.red, d.red, xs, ys), blend(a.green, b.green, c.green, d.green, xs, ys),
          blend(a.blue, b.blue, c.blue, d.blue, xs, ys)};
}

struct Letterbox {
  const rsedge_picture* pictures;
  const rsedge_view* views;
  rsedge_tensor tensor;
};

// Left to choose how many blocks share a multiprocessor, CUDA 12.6 spills registers to fit a fourth.
template <typename Value>
__global__ void __launch_bounds__(kBlockThreads, 3) letterbox_kernel(const Letterbox job) {
  const rsedge_tensor& tensor = job.tensor;
  const int column = blockIdx.x * kBlockWidth + threadIdx.x, row = blockIdx.y * kBlockHeight + threadIdx.y;
  if (column >= tensor.width || row >= tensor.height) return;

  const rsedge_picture picture = job.pictures[blockIdx.z / tensor.view_count];
  const rsedge_view& view = job.views[blockIdx.z % tensor.view_count];
  const Rgb colour = view_pixel(picture, view.source, view.target, column, row);

  const size_t plane = size_t(tensor.width) * tensor.height;
  Value* red = static_cast<Value*>(tensor.values) + blockIdx.z * 3 * plane + row * tensor.width + column;
  red[0] = Value(float(colour.red) / 255.0f);
  red[plane] = Value(float(colour.green) / 255.0f);
  red[2 * plane] = Value(float(colour.blue) / 255.0f);
}

}  // namespace
}  // namespace rsedge

const char* rsedge_cuda_letterbox(const rsedge_picture* pictures, const rsedge_view* views, const rsedge_tensor* tensor,
                                  void* stream) {
  using namespace rsedge;
  if (!pictures || !views || !tensor || !tensor->values) return "pictures, views and the tensor must not be NULL";
  const int64_t inputs = int64_t(tensor->pictures) * tensor->view_count;
  if (tensor->pictures < 1 || tensor->view_count < 1 || inputs > RSEDGE_MAX_BATCH) {
    return "a batch must have from 1 to 65,535 views in all";
  }
  if (smaller(tensor->width, tensor->height) < 1 || larger(tensor->width, tensor->height) > kMaxSide) {
    return "the sides of the network's input must be from 1 to 32,768";
  }
  Letterbox job = {pictures, views, *tensor};
  void* arguments[] = {&job};
  const dim3 grid(divide_up(tensor->width, kBlockWidth), divide_up(tensor->height, kBlockHeight), unsigned(inputs));
  const auto kernel = tensor->half ? letterbox_kernel<__half> : letterbox_kernel<float>;
  return describe(cudaLaunchKernel(kernel, grid, dim3(kBlockWidth, kBlockHeight), arguments, 0, cudaStream_t(stream)));
}
