"""A process's share of the machine, where several work side by side."""

_limit = 0


def limit_threads(count: int) -> None:
    """For the networks that are compiled from now on, the videos that are opened, and OpenCV."""
    import cv2

    global _limit
    _limit = count
    cv2.setNumThreads(count)


def thread_limit() -> int:
    """0 for none."""
    return _limit
