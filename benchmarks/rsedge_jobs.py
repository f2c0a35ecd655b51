"""rsedge's side of `benchmarks.cpu`. Each job imports only what it uses, since start-up and memory are measured."""

import os
import time
from pathlib import Path

import cv2

import rsedge
from benchmarks.harness import median_ms, ms_since, serve_jobs

_PEER_IMGSZ = 640


def make_inputs(folder: str, seed: int, frames: int, model: str | None) -> dict:
    from rsedge.synthetic import write_clip, write_dataset

    made = Path(folder)
    write_clip(made / "synthetic-720p.mp4", frames=frames, hw=(720, 1280), seed=seed)
    flight = write_clip(made / "synthetic-1080p.mp4", frames=frames, hw=(1080, 1920), seed=seed + 1)
    write_clip(made / "crowded-1080p.mp4", frames=frames, hw=(1080, 1920), seed=seed + 2, objects=250 + 2 * frames)
    write_clip(made / "full-4k.mp4", frames=frames // 5, hw=(2160, 3840), seed=seed + 3, objects=400)
    cv2.imwrite(str(made / "frame.bmp"), flight[0].image)
    write_dataset(made / "calibration", train=1, val=8, seed=seed)
    with rsedge.Runtime(model, device="cpu", imgsz=_PEER_IMGSZ) as runtime:
        # This fills the cache, as any earlier use would have.
        runtime.detect(flight[0].image)
        runtime.detect([flight[0].image] * 2)
        return {"classes": len(runtime.class_names), "description": runtime.description}


def video(model: str | None, clip: str, save: bool = False, imgsz: int | None = _PEER_IMGSZ, tta: bool = False) -> dict:
    from rsedge.app.job import Job
    from rsedge.sources import open_source

    targets = ["cars.mp4"] if save else []
    with rsedge.Runtime(model, device="cpu", imgsz=imgsz, tta=tta) as runtime:
        Job(open_source(clip), targets, max_frames=2).run(runtime)
        start = time.perf_counter()
        summary = Job(open_source(clip), targets).run(runtime)
        return {"ms": ms_since(start, summary.frames), "boxes": summary.counts.total() / summary.frames}


def floor(model: str | None, clip: str, imgsz: int = _PEER_IMGSZ) -> dict:
    """The same compiled network on a canvas that never changes, plus the decoder alone, each with every core."""
    import av

    from rsedge.imaging.letterbox import fill_canvas
    from rsedge.sources import open_source

    start = time.perf_counter()
    with av.open(clip) as container:
        container.streams.video[0].thread_type = "AUTO"
        frames = sum(1 for _ in container.decode(video=0))
    decode_ms = ms_since(start, frames)

    with rsedge.Runtime(model, device="cpu", imgsz=imgsz) as runtime, open_source(clip) as source:
        frame = next(iter(source))
        layout = runtime.framing.layout((frame.height, frame.width), still=False)
        pipeline = runtime.backends.throughput
        requests = [pipeline.runner.request(layout.input_hw) for _ in range(2 * pipeline.concurrency)]
        for request in requests:
            fill_canvas(request.canvas, frame.pixels, layout.views[0])

        def infer(count: int) -> None:
            for index in range(count + len(requests)):
                request = requests[index % len(requests)]
                if index >= len(requests):
                    request.wait()
                if index < count:
                    request.start(runtime.suppression.min_score)

        infer(len(requests))
        start = time.perf_counter()
        infer(frames)
        return {"ms": decode_ms + (network_ms := ms_since(start, frames)), "network_ms": network_ms}


def detect(model: str | None, image: str, calls: int, cold: bool = False) -> dict:
    if cold:
        os.environ["RSEDGE_CACHE"] = str(Path.cwd())
    with rsedge.Runtime(model, device="cpu", imgsz=_PEER_IMGSZ) as runtime:
        frame = cv2.imread(image)
        boxes = len(runtime.detect(frame))
        first_at = time.time()
        return {"ms": median_ms(lambda: runtime.detect(frame), calls), "boxes": boxes, "first_at": first_at}


if __name__ == "__main__":
    serve_jobs(make_inputs, video, floor, detect)
