"""Native libraries whose threads or devices do not survive `fork`."""

import os

from rsedge.errors import RsedgeError


class ForkGuard:
    """Turns what would hang or crash in a forked process into an error."""

    def __init__(self, library: str, error: type[RsedgeError] = RsedgeError) -> None:
        self._library, self._error = library, error
        self._owner: int | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether this process was forked from one that had already used the library."""
        return self._owner not in (None, os.getpid())

    def claim(self) -> None:
        """Call it before each use."""
        if self.is_inherited:
            raise self._error(
                f"This process was forked from one that had already used {self._library}, which does not survive a "
                "fork. Start workers with multiprocessing.get_context('spawn'), or fork before the first detection"
            )
        self._owner = self._owner or os.getpid()
