"""Streams that come over a network."""

import math
from pathlib import Path
from urllib.parse import urlsplit

import av

from rsedge.errors import InputError
from rsedge.sources import jetson
from rsedge.sources.cameras import open_csi_camera
from rsedge.sources.datagrams import DESCRIBED_STREAM, receive_datagrams
from rsedge.sources.gstreamer import GstPipeline
from rsedge.sources.live import Connection, LiveSource
from rsedge.sources.names import normalized, public_name
from rsedge.sources.receiving import receive
from rsedge.sources.source import Source

_SCHEMES = ("rtsp", "udp", "rtp", "tcp", "rtmp", "http", "csi")
# TCP first, since lost packets smear the picture. Sound is not asked for.
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}


def open_address(address: str) -> Source:
    """A live source for a stream's address, or for the path of an SDP file."""
    name = public_name(address)
    if "://" not in address:
        path = Path(address).absolute()
        source = LiveSource(address, lambda: receive(str(path), name, DESCRIBED_STREAM, "sdp"), patience_s=math.inf)
        source.paths = [path]
        return source
    address = normalized(address)
    scheme = urlsplit(address).scheme
    if scheme == "csi":
        return open_csi_camera(address)
    if scheme not in _SCHEMES:
        raise InputError(f"{name} is not an address that rsedge reads. Use {', '.join(_SCHEMES)} or a pipeline")
    if scheme in ("udp", "rtp"):
        # Nothing tells a wrong port from an aircraft that has not taken off, so a listener waits.
        return LiveSource(address, lambda: receive_datagrams(address, name), patience_s=math.inf)
    if scheme == "rtsp" and jetson.has_decoder():
        return LiveSource(
            address,
            lambda: jetson.with_fallback(name, _receive_in_hardware(address), _receive_from_server(address, name)),
        )
    return LiveSource(address, lambda: _receive_from_server(address, name))


def _receive_from_server(address: str, name: str) -> Connection:
    try:
        yield from receive(address, name, _RTSP_OPTIONS if address.startswith("rtsp") else {})
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        raise InputError(f"{name} refused the login. Give it as user:password@host, and check both") from None


def _receive_in_hardware(address: str) -> Connection:
    yield from GstPipeline(jetson.rtsp_pipeline(address)).pictures()
    raise ConnectionError("the stream ended")
