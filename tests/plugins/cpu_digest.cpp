// Prints a digest of what the CPU library makes of each of many seeded cases. Every buffer is exactly as long as it
// must be, so that a sanitizer sees any access past one.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "rsedge.h"

namespace {

std::mt19937 random_bits;

int between(int low, int high) { return low + int(random_bits() % (high - low + 1)); }

template <typename Value>
void print(const char* problem, const std::vector<Value>& values) {
  if (problem) puts(problem), exit(1);
  uint64_t digest = 0;
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  for (size_t i = 0; i < values.size() * sizeof(Value); ++i) digest = (digest ^ bytes[i]) * 1099511628211u;
  printf("%016llx\n", static_cast<unsigned long long>(digest));
}

void letterbox() {
  rsedge_view view = {};
  const int factor = between(-4, 7);
  view.target = {between(0, 3), between(0, 3), between(1, factor == 1 ? 400 : 90), between(1, 9)};
  const int width = factor > 0 ? factor * view.target.width : between(1, 700);
  const int height = factor > 0 ? factor * view.target.height : between(1, 30);
  view.source = {0, 0, width, height};

  rsedge_picture picture = {{}, {}, between(RSEDGE_BGR, RSEDGE_I420), width, height, between(0, 1), between(0, 1)};
  std::vector<uint8_t> planes[3];
  for (int plane = 0; plane < 3; ++plane) {
    const int pixel_bytes = picture.format == RSEDGE_BGR ? 3 : plane && picture.format == RSEDGE_NV12 ? 2 : 1;
    const int row_bytes = (plane ? (width + 1) / 2 : width) * pixel_bytes, rows = plane ? (height + 1) / 2 : height;
    picture.pitches[plane] = row_bytes + between(0, 5);
    planes[plane].resize((rows - 1) * picture.pitches[plane] + row_bytes);
    for (uint8_t& byte : planes[plane]) byte = uint8_t(random_bits());
    picture.planes[plane] = planes[plane].data();
  }

  const auto even = [](int side) { return side + side % 2; };
  rsedge_canvas canvas = {nullptr, even(view.target.x + view.target.width), even(view.target.y + view.target.height),
                          between(0, 1)};
  std::vector<uint8_t> pixels(3 * canvas.width * canvas.height);
  canvas.pixels = pixels.data();
  print(rsedge_letterbox(&picture, &view, &canvas), pixels);
}

void nms() {
  const int count = between(1, 1500), classes = between(1, 5), extent = between(10, 500);
  std::vector<float> boxes, scores(count * classes);
  for (int box = 0; box < count; ++box) {
    const int x = between(0, extent), y = between(0, extent);
    for (const int corner : {x, y, x + between(1, 40), y + between(1, 40)}) boxes.push_back(float(corner) / 3);
  }
  for (float& score : scores) score = float(between(0, 100)) / 100;
  const rsedge_predictions in = {boxes.data(), scores.data(), nullptr, nullptr, 1, 1, count, classes, 0, 0};
  const rsedge_suppression rule = {between(RSEDGE_SOFT, RSEDGE_NONE), between(0, 1), 0.3f, 0.2f, 0.45f, count,
                                   between(0, 1)};

  int32_t kept;
  std::vector<float> found(5 * count);
  std::vector<int32_t> class_ids(count);
  const rsedge_detections out = {&kept, found.data(), &found[4 * count], class_ids.data(), nullptr, nullptr};
  const char* problem = rsedge_select(&in, &rule, &out);
  found.insert(found.end(), class_ids.begin(), class_ids.end());
  print(problem, found);
}

}  // namespace

int main() {
  for (int i = 0; i < 1500; ++i) letterbox();
  for (int i = 0; i < 100; ++i) nms();
}
