"""Each new object as a JSON message, with its crop."""

import base64
import math
import time
import uuid
from collections.abc import Callable

from rsedge.errors import RsedgeError
from rsedge.outputs.broker import Publisher
from rsedge.outputs.crops import crop_jpeg
from rsedge.outputs.new_finds import NewFinds
from rsedge.outputs.records import detection_records, frame_flags, frame_record, to_json
from rsedge.outputs.result import Result

_CROP_SIDE, _CROP_QUALITY = 128, 75
_LIVE_KBIT_S = 256  # leaves a video downlink its share of the radio
_PATIENCE_S, _FILE_PATIENCE_S = 5.0, 60.0
_MAX_STOPPING_S = 10.0


class MqttOutput:
    """`is_stopped` says that the user wants the run to end, so that it should not wait long for a broker."""

    def __init__(self, address: str, *, live: bool, is_stopped: Callable[[], bool] = bool) -> None:
        self._publisher = Publisher(address, _LIVE_KBIT_S if live else math.inf)
        self._live, self._is_stopped = live, is_stopped
        self._new = NewFinds()
        self._run, self._count = uuid.uuid4().hex[:12], 0
        self._is_open = True

    def write(self, result: Result) -> None:
        if not self._live:
            self._publisher.wait_for_room()
        self._send(self._new.update(result))

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open, began = False, time.monotonic()
        self._send(self._new.take_unplaced())

        def patience_s() -> float:
            if self._is_stopped():
                return _PATIENCE_S if time.monotonic() - began < _MAX_STOPPING_S else -math.inf
            return _FILE_PATIENCE_S if self._publisher.has_connected and not self._live else _PATIENCE_S

        if lost := self._publisher.close(patience_s):
            latest = self._publisher.failures[-1] if self._publisher.failures else self._publisher.refusal
            cause = f" ({latest})" if latest else ""
            raise RsedgeError(
                f"{lost:,} of {self._count:,} finds did not reach {self._publisher.name}{cause}. Check the broker and "
                "the login. A .geojson or .jsonl output keeps them all"
            )

    def _send(self, results: list[Result]) -> None:
        for result in results:
            frame = frame_record(result.frame) | frame_flags(result)
            for record in detection_records(result):
                self._count += 1
                crop = base64.b64encode(crop_jpeg(result.frame, record["box"], _CROP_SIDE, _CROP_QUALITY)).decode()
                self._publisher.send(to_json({"id": f"{self._run}-{self._count}", **record, **frame, "crop": crop}))
