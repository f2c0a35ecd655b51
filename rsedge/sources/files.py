"""Images and videos on disk: one file, a folder, or the matches of a glob."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rsedge.errors import InputError
from rsedge.imaging.frames import Frame
from rsedge.imaging.images import is_animated, open_still
from rsedge.imaging.raster import GeoTiff, is_tiff
from rsedge.sources.finding import is_still
from rsedge.sources.names import public_name
from rsedge.sources.source import Source, video_frame

if TYPE_CHECKING:
    from rsedge.sources.video import VideoFile


class Files(Source):
    """Every frame of every file. Among several, one that cannot be read is reported and the rest go on."""

    def __init__(self, name: str, paths: list[Path], bands: Sequence[int] | None, left_out: Sequence[str] = ()) -> None:
        super().__init__(name)
        self.paths = paths
        self.bands = bands
        self._unread: list[VideoFile] = []  # a lone video, opened to learn its length
        for problem in left_out:
            self._report_problem(problem)
        if all(map(is_still, paths)):
            self.length = len(paths) if len(paths) != 1 else _page_count(paths[0])
        elif len(paths) == 1:
            self._unread.append(self._open_video(paths[0]))
            self.length = self._unread[0].length

    def __iter__(self) -> Iterator[Frame]:
        index = 0
        for path in self.paths:
            is_unicode = public_name(path) == str(path)
            try:
                for frame in (self._pages_of if is_still(path) else self._frames_of)(path, index):
                    if self.closed:
                        return
                    index += 1
                    yield frame if is_unicode else replace(frame, file=path)
            except (InputError, OSError) as error:
                self.on_error(error)

    def close(self) -> None:
        super().close()
        if video := self._take_unread():
            video.close()

    def _take_unread(self) -> "VideoFile | None":
        with suppress(IndexError):  # one step, since another thread may be closing
            return self._unread.pop()
        return None

    def _pages_of(self, path: Path, first_index: int) -> Iterator[Frame]:
        name, damage = public_name(path), list[str]()
        frame = open_still(path, first_index, name, self.bands, damage.append)
        for problem in damage:
            self._report_problem(problem)
        if is_animated(path):
            self._report_problem(f"{name} is animated, and only its first picture is read. Convert it to a video")
        yield replace(frame, damaged=True) if damage else frame
        for count, directory in enumerate(frame.pixels.pages[1:] if isinstance(frame.pixels, GeoTiff) else (), 1):
            page = GeoTiff(path, self.bands, directory)
            yield Frame(first_index + count, 0.0, f"{name}#{count + 1}", page.hw[1], page.hw[0], page, still=True)

    def _frames_of(self, path: Path, first_index: int) -> Iterator[Frame]:
        with closing(self._take_unread() or self._open_video(path)) as video:
            try:
                for index, (time, picture) in enumerate(video.pictures(self.gpu), first_index):
                    yield video_frame(index, time, video.name, picture)
            finally:
                if problem := video.problem():
                    self._report_problem(problem)

    def _open_video(self, path: Path) -> "VideoFile":
        from rsedge.sources.video import VideoFile

        video = VideoFile(path)
        self.fps = video.fps
        return video


def _page_count(path: Path) -> int:
    """What is wrong with the file is said when it is read."""
    with suppress(InputError, OSError):
        if is_tiff(path):
            return len(GeoTiff(path, [1]).pages)
    return 1
