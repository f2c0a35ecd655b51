/* The work before and after the network: the types, and the CPU implementation.
 *
 * rsedge_cuda.h does the same on a GPU, and the two give the same bits. Every function that can fail returns NULL on
 * success, and otherwise a static string that says what is wrong.
 */
#ifndef RSEDGE_H
#define RSEDGE_H

#include <stdint.h>

#define RSEDGE_API __attribute__((visibility("default")))

/* Limits. A call past one is refused; below them, every candidate takes part in the suppression. */
#define RSEDGE_MAX_BOXES (1 << 24) /* in one picture, over all its views */
#define RSEDGE_MAX_CLASSES (1 << 16)
#define RSEDGE_MAX_BATCH 65535 /* pictures or views in one call */
#define RSEDGE_MAX_PICTURE_SIDE (1 << 22)

#ifdef __cplusplus
extern "C" {
#endif

enum { RSEDGE_SOFT, RSEDGE_HARD, RSEDGE_NONE };
enum { RSEDGE_SIOU, RSEDGE_IOU };

typedef struct {
  int32_t method;         /* RSEDGE_SOFT, RSEDGE_HARD or RSEDGE_NONE */
  int32_t overlap;        /* RSEDGE_SIOU or RSEDGE_IOU */
  float min_score;        /* a box is dropped when its score is lower, before or after decay */
  float sigma;            /* soft: a neighbour's score is multiplied by exp(-overlap^2 / sigma) */
  float threshold;        /* hard: a neighbour that overlaps by more is dropped */
  int32_t max_detections; /* rows of output for each picture */
  int32_t class_agnostic; /* if 1, boxes of different classes suppress each other too */
} rsedge_suppression;

typedef struct {
  int32_t x, y, width, height;
} rsedge_window;

/* One network input: a window of the picture, scaled into a window of an otherwise grey canvas. */
typedef struct {
  rsedge_window source, target;
  float bounds[4]; /* the view answers only for boxes inside x1, y1, x2, y2 ... */
  float min_side;  /* ... whose longer side is at least this; both in pixels of the picture */
} rsedge_view;

enum { RSEDGE_BGR, RSEDGE_NV12, RSEDGE_I420 };

/* An 8-bit picture. BGR has one plane; NV12 has luma, then U and V interleaved; I420 has Y, U and V. */
typedef struct {
  const uint8_t* planes[3];
  int32_t pitches[3]; /* bytes from one row to the next */
  int32_t format, width, height;
  int32_t bt709, full_range; /* of YUV; BT.601 and 16..235 when zero */
} rsedge_picture;

/* Packed BGR: [height, width, 3], or in blocks of 2x2 pixels [height / 2, width / 2, 2, 2, 3]. */
typedef struct {
  uint8_t* pixels;
  int32_t width, height, in_blocks;
} rsedge_canvas;

/* A box is a candidate if its best score reaches min_score, and that score and its corners are finite. */
typedef struct {
  const float* boxes;       /* [pictures, view_count, boxes_per_view, 4]: x1, y1, x2, y2 */
  const float* scores;      /* [pictures, view_count, boxes_per_view, classes] */
  const int32_t* class_ids; /* NULL, or [pictures, view_count, boxes_per_view] in place of the best score's column */
  const rsedge_view* views; /* [view_count], or NULL to leave boxes where they are, unclipped */
  int32_t pictures, view_count, boxes_per_view, classes;
  int32_t width, height; /* of the picture, where there are views */
} rsedge_predictions;

/* Best first; equal scores in input order. Rows past a picture's count are zero. */
typedef struct {
  int32_t* counts;    /* [pictures] */
  float* boxes;       /* [pictures, max_detections, 4] */
  float* scores;      /* [pictures, max_detections] */
  int32_t* class_ids; /* [pictures, max_detections] */
  int32_t* indices;   /* NULL, or [pictures, max_detections]: view * boxes_per_view + box */
  int32_t* truncated; /* NULL, or [pictures]: 1 where max_detections cut the lowest scores off */
} rsedge_detections;

/* Cut one view out of a picture, writing every pixel of the canvas. A view of a YUV picture must cover all of it. */
RSEDGE_API const char* rsedge_letterbox(const rsedge_picture* picture, const rsedge_view* view,
                                        const rsedge_canvas* canvas);

/* Filter, map to the picture, suppress all views together, clip and cut. Safe to call from several threads. */
RSEDGE_API const char* rsedge_select(const rsedge_predictions* predictions, const rsedge_suppression* suppression,
                                     const rsedge_detections* detections);

/* The instructions that these two use on this processor: "AVX-512", "AVX2" or "baseline", which on Arm is NEON. */
RSEDGE_API const char* rsedge_instructions(void);

#ifdef __cplusplus
}
#endif
#endif
