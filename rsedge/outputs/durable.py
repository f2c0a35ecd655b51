"""Files that grow as a flight goes on, and that keep what they hold when the power fails."""

import errno
import os
import stat
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rsedge.util.files import writing

_SYNC_INTERVAL_S = 0.5


class DurableFile:
    """Unbuffered, so that kill -9 loses nothing. A thread syncs it, so that a slow card holds nobody up."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open("wb")

    def reopen(self) -> None:
        """Go on with the file that has taken this one's place."""
        self._stop_syncing()
        self._file.close()
        self._open("r+b")

    def _open(self, mode: Literal["wb", "r+b"]) -> None:
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open(mode, buffering=0)
        self._is_regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        self._sync_failure: OSError | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._sync_until_closed, name="rsedge-sync", daemon=True)
        self._syncer.start()

    def write(self, content: bytes) -> int:
        """All of `content` or, where the disk is full, none of it, so that the file ends on a whole record."""
        written = 0
        with writing(self.path):
            if self._sync_failure:
                raise self._sync_failure
            try:
                while written < len(content):
                    written += self._file.write(memoryview(content)[written:])
            except OSError:
                if written and self._is_regular and self._file.tell() == os.fstat(self._file.fileno()).st_size:
                    self._file.truncate(self._file.seek(-written, os.SEEK_CUR))
                raise
        return written

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._stop_syncing()
        with writing(self.path), self._file:
            if self._sync_failure:
                raise self._sync_failure
            if self._is_regular:
                self._sync()

    def _stop_syncing(self) -> None:
        self._closing.set()
        self._syncer.join()

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        if not os.fstat(self._file.fileno()).st_nlink:
            raise FileNotFoundError(errno.ENOENT, "it was removed while it was being written")

    def _sync_until_closed(self) -> None:
        if not self._is_regular:
            return
        with suppress(OSError):  # a new file is lost unless its folder is synced too, which not all systems allow
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        try:
            while not self._closing.wait(_SYNC_INTERVAL_S):
                self._sync()
        except OSError as error:
            self._sync_failure = error
