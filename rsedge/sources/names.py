"""The names of sources and outputs, as they may be shown and stored."""

import os
import re
from urllib.parse import quote, urlsplit

from rsedge.errors import InputError

# Greedy, because people leave "@", "/" and spaces in their passwords unescaped. In a pipeline, " ! " ends an address.
_USER_INFO = re.compile(r"(?P<scheme>\b[a-z][a-z0-9+.-]*:/*(?!/))(?:(?! ! ).)+@", re.IGNORECASE)
_SECRET_SETTING = re.compile(
    r"(?P<name>(?:pass?(?:word|wd|phrase)?|pwd?|psw|token|secret|key|auth(?:orization)?|jwt|sig(?:nature)?|credentials?"
    r"""|session(?:id)?|streamid|headers|cookies)\s*=\s*)(?:"[^"]*"|'[^']*'|[^&\s]+)""",
    re.IGNORECASE,
)
# An address runs to the end of the text if it starts that, and otherwise to its closing quote or a space.
_ADDRESS = re.compile(r"""^\s*[a-z][\w+.-]*://.*|(?<=")[a-z][\w+.-]*://[^"]*|\b[a-z][\w+.-]*://[^\s"']*""", re.I | re.S)
_QUERY_VALUE = re.compile(r"(?P<name>[?&#](?:[\w.\[\]%-]{1,40}=(?!=|$))?)[^&]+")
_STREAM_KEY = re.compile(r"^(?P<name>\s*rtmp\w*://[^/]*/(?:[^/?]*/(?=[^?]))?)[^?]+", re.IGNORECASE)
_KEY_IN_PATH = re.compile(r"(?<=[^/]/)[^/?&=]*?(?=[a-z]*\d)(?=\d*[a-z])(?:[a-z\d]{16}|[a-f\d-]{36})[^/?&]*", re.I)


def redact(text: str) -> str:
    """`text` without logins, the values of queries, stream keys, and secrets among GStreamer's properties."""
    text = _ADDRESS.sub(_without_keys, _USER_INFO.sub(r"\g<scheme>***@", text))
    return _SECRET_SETTING.sub(r"\g<name>***", text)


def _without_keys(address: re.Match[str]) -> str:
    masked = _STREAM_KEY.sub(r"\g<name>***", _QUERY_VALUE.sub(r"\g<name>***", address[0]))
    return _KEY_IN_PATH.sub("***", masked)


def public_name(name: str | os.PathLike[str]) -> str:
    """A path as valid Unicode, or an address or pipeline without its credentials."""
    text = os.fsencode(name).decode(errors="replace")
    return text if os.path.exists(name) else redact(text)  # noqa: PTH110 (a long pipeline makes Path.exists raise)


def normalized(address: str) -> str:
    """`address` with a lower-case scheme, and with the reserved characters of its password escaped."""
    scheme, _, rest = address.strip().partition("://")
    credentials, at, place = rest.rpartition("@")
    # An "@" can also stand in the path, after a host and perhaps a port.
    host, slash, _ = credentials.partition("/")
    if not slash or (not host.partition(":")[2].isdecimal() and ":" in host):
        rest = quote(credentials, safe=":%") + at + place
    result = f"{scheme.lower()}://{rest}"
    try:
        urlsplit(result).port  # noqa: B018 (parsed on access)
    except ValueError:
        raise InputError(
            f"{public_name(address)} is not a valid address. Write it as {scheme}://host:port/path"
        ) from None
    return result
