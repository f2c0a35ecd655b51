"""A window with the annotated picture. It uses Tk, because the OpenCV that rsedge installs has no windows."""

import queue
import threading
from collections.abc import Callable

from rsedge.errors import InputError
from rsedge.outputs.drawing import annotated_image
from rsedge.outputs.pictures import encode_image
from rsedge.outputs.result import Result
from rsedge.outputs.sidecar import Sidecar, received, tell_parent

_MAX_SIDE = 1280
_OPEN, _CLOSED = "open", "closed"
_OPEN_TIMEOUT_S = 30.0
_POLL_MS = 10


class Window:
    """Shows the newest result. Q, Esc or closing it calls `on_close`."""

    def __init__(self, title: str, on_close: Callable[[], None]) -> None:
        answers: queue.Queue[str] = queue.Queue()
        self._sidecar = Sidecar(
            __name__, title, _render, lambda message: on_close() if message == _CLOSED else answers.put(message)
        )
        try:
            answer = answers.get(timeout=_OPEN_TIMEOUT_S)
        except queue.Empty:
            answer = "the display does not answer"
        if answer != _OPEN:
            self.close()
            raise InputError(f"--show cannot open a window: {answer}. Use --serve to watch in a browser")

    def write(self, result: Result) -> None:
        self._sidecar.write(result)

    def close(self) -> None:
        self._sidecar.close()


def _render(result: Result) -> bytes:
    return encode_image(annotated_image(result, _MAX_SIDE), ".ppm")


def main() -> None:
    """The sidecar's process."""
    try:
        import tkinter
    except ImportError:
        return tell_parent("this Python has no Tk (sudo apt install python3-tk)")
    try:
        root = tkinter.Tk(className="rsedge")
    except tkinter.TclError as error:
        return tell_parent(str(error))
    messages = received()
    root.title(next(messages, ""))
    photo = tkinter.PhotoImage()
    tkinter.Label(root, image=photo, borderwidth=0).pack()
    pictures: queue.Queue[bytes | None] = queue.Queue(1)

    def receive() -> None:
        for picture in messages:
            pictures.put(picture)
        pictures.put(None)

    def refresh() -> None:
        if not pictures.empty():
            if (picture := pictures.get()) is None:
                return root.destroy()
            width, height = map(int, picture[:32].split()[1:3])
            photo.configure(data=picture, width=width, height=height)
        root.after(_POLL_MS, refresh)

    for key in ("q", "<Escape>"):
        root.bind(key, lambda event: tell_parent(_CLOSED))
    root.protocol("WM_DELETE_WINDOW", lambda: tell_parent(_CLOSED))
    threading.Thread(target=receive, daemon=True).start()
    tell_parent(_OPEN)
    refresh()
    root.mainloop()
