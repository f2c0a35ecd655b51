"""Several cameras, a thread each, sharing one Runtime and so one copy of the model.

python examples/cameras.py [--model NAME|FILE] SOURCE SOURCE...
"""

import argparse
import logging
from concurrent.futures import ThreadPoolExecutor, as_completed

import rsedge


def watch(runtime: rsedge.Runtime, number: int, source: str) -> None:
    # Each stream has its own tracker, and its own reconnection.
    for result in runtime.stream(source, track=True):
        logging.info("camera %d, frame %d: %d in view", number, result.frame.index, len(result.detections))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # On Ctrl-C or an error the Runtime closes first, which ends every stream and lets the threads go.
    with ThreadPoolExecutor(len(arguments.sources)) as threads, rsedge.Runtime(arguments.model) as runtime:
        watchers = [threads.submit(watch, runtime, *camera) for camera in enumerate(arguments.sources)]
        for watcher in as_completed(watchers):
            watcher.result()


if __name__ == "__main__":
    main()
