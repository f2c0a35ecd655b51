// rsedge_letterbox: one view of a picture, as a BGR canvas, on the CPU.
#include <new>
#include <vector>

#include "packing.h"
#include "scaler.h"

namespace rsedge {
namespace {

bool lies_in(rsedge_window window, int width, int height) {
  return window.x >= 0 && window.y >= 0 && window.width >= 1 && window.height >= 1 &&
         window.width <= width - window.x && window.height <= height - window.y;
}

const char* check(const rsedge_picture* picture, const rsedge_view* view, const rsedge_canvas* canvas) {
  if (!picture || !view || !canvas || !canvas->pixels) return "the picture, the view and the canvas must not be NULL";
  if (picture->format < RSEDGE_BGR || picture->format > RSEDGE_I420) return "the format must be BGR, NV12 or I420";
  const int planes = picture->format == RSEDGE_BGR ? 1 : picture->format == RSEDGE_NV12 ? 2 : 3;
  for (int plane = 0; plane < planes; ++plane) {
    if (!picture->planes[plane]) return "the picture's planes must not be NULL";
  }
  for (const int side : {picture->width, picture->height, canvas->width, canvas->height}) {
    if (side < 1 || side > RSEDGE_MAX_PICTURE_SIDE) return "each side must be from 1 to 4,194,304 pixels";
  }
  if (!lies_in(view->source, picture->width, picture->height)) return "the view must lie inside the picture";
  if (!lies_in(view->target, canvas->width, canvas->height)) return "the view must land inside the canvas";
  if (planes > 1 && (view->source.width != picture->width || view->source.height != picture->height)) {
    return "a view of part of a YUV picture needs the picture as BGR";
  }
  if (canvas->in_blocks && (canvas->width % 2 || canvas->height % 2)) return "a canvas in blocks must have even sides";
  return nullptr;
}

// draw(y, bgr) writes row y of the target.
template <typename Set, typename Draw>
void fill(const rsedge_canvas canvas, const rsedge_window target, Draw draw) {
  const size_t row_bytes = size_t(kBgr) * canvas.width, left = kBgr * target.x, right = left + kBgr * target.width;
  const auto fill_row = [&](int y, uint8_t* row) {
    if (y < target.y || y >= target.y + target.height) return void(memset(row, kPadGrey, row_bytes));
    memset(row, kPadGrey, left);
    draw(y - target.y, row + left);
    memset(row + right, kPadGrey, row_bytes - right);
  };
  std::vector<uint8_t> pair(canvas.in_blocks ? 2 * row_bytes : 0);
  for (int y = 0; y < canvas.height; ++y) {
    uint8_t* row = canvas.pixels + y * row_bytes;
    fill_row(y, canvas.in_blocks ? &pair[y % 2 * row_bytes] : row);
    if (canvas.in_blocks && y % 2) to_blocks(Set(), &pair[0], &pair[row_bytes], int(row_bytes), row - row_bytes);
  }
}

template <typename Set>
void letterbox(const rsedge_picture& picture, const rsedge_view& view, const rsedge_canvas& canvas) {
  const rsedge_window source = view.source, target = view.target;
  const auto scaler = [&](Plane plane, int channels) {
    return Scaler<Set>(plane, channels, target.width, target.height);
  };
  if (picture.format == RSEDGE_BGR) {
    const uint8_t* corner = picture.planes[0] + ptrdiff_t(source.y) * picture.pitches[0] + kBgr * source.x;
    auto window = scaler({corner, picture.pitches[0], kBgr, source.width, source.height}, kBgr);
    return fill<Set>(canvas, target, [&](int y, uint8_t* bgr) { memcpy(bgr, window.row(y), kBgr * target.width); });
  }
  // Scaling first leaves only the target's pixels to have their colour converted.
  const YuvPlanes planes = planes_of(picture);
  const ColourSpace colours = colour_space_of(picture);
  auto luma = scaler(planes.y, 1), u = scaler(planes.u, 1), v = scaler(planes.v, 1);
  fill<Set>(canvas, target,
            [&](int y, uint8_t* bgr) { to_bgr(Set(), luma.row(y), u.row(y), v.row(y), target.width, colours, bgr); });
}

}  // namespace
}  // namespace rsedge

const char* rsedge_letterbox(const rsedge_picture* picture, const rsedge_view* view, const rsedge_canvas* canvas) {
  using namespace rsedge;
  if (const char* problem = check(picture, view, canvas)) return problem;
  try {
    with_widest_vectors([&](auto set) { letterbox<decltype(set)>(*picture, *view, *canvas); });
  } catch (const std::bad_alloc&) {
    return "there is not enough memory for rows this long";
  }
  return nullptr;
}

const char* rsedge_instructions(void) {
  const char* name = nullptr;
  rsedge::with_widest_vectors([&](auto set) { name = set.kName; });
  return name;
}
