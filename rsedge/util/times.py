"""Moments as text."""

import re
from datetime import datetime, timezone

_ISO = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ]+(\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,9}))? *(Z|UTC|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)


def parse_moment(text: str) -> datetime | None:
    """ISO 8601, to the second or finer, with a zone only if it names one. Python 3.10's own parser takes too few."""
    if not (found := _ISO.fullmatch(text.strip())):
        return None
    year, month, day, hour, minute, second, fraction, zone = found.groups("")
    zone = "+00:00" if zone.isalpha() else zone and f"{zone[:3]}:{zone[3:].lstrip(':') or '00'}"
    try:
        return datetime.fromisoformat(f"{year}-{month}-{day}T{hour:0>2}:{minute}:{second}.{fraction[:6]:0<6}{zone}")
    except ValueError:
        return None


def utc_text(unix_s: float) -> str:
    moment = datetime.fromtimestamp(min(max(round(unix_s, 3), 0), 2**37), timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z").replace(".000", "")
