from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsedge.sources.names import normalized, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://admin:pw@cam:554/live", "rtsp://***@cam:554/live"),
        ("RTSP://admin:p@/s s#?@cam/live", "RTSP://***@cam/live"),
        ("rtsp:/admin:pw@cam", "rtsp:/***@cam"),
        ("admin:pw@cam/live", "admin:***@cam/live"),
        ("rtsp://cam/user=admin&password=pw&channel=1", "rtsp://cam/user=admin&password=***&channel=***"),
        ("http://cam/video.cgi?usr=a&pwd=pw", "http://cam/video.cgi?usr=***&pwd=***"),
        (
            'rtspsrc location=rtsp://cam user-pw="p w" ! decodebin',
            "rtspsrc location=rtsp://cam user-pw=*** ! decodebin",
        ),
        ("rtspsrc location=rtsp://a:pw@cam ! decodebin", "rtspsrc location=rtsp://***@cam ! decodebin"),
        ("rtsp://cam/live?jwt=a.b.c&Signature=x y&loginpas=z;1", "rtsp://cam/live?jwt=***&Signature=***&loginpas=***"),
        ("http://cam/live?c2VjcmV0==", "http://cam/live?***"),
        ("http://cam/live#secret", "http://cam/live#***"),
        ("rtsp://cam/live?user=a@b.c&t=secret", "rtsp://***@b.c&t=***"),
        ("rtsp://cam/live;jsessionid=secret", "rtsp://cam/live;jsessionid=***"),
        ("rtmp://host:1935/live/abcd-efgh?a=b", "rtmp://host:1935/live/***?a=***"),
        ("RTMPS://host/app/more/key", "RTMPS://host/app/***"),
        ("rtmp://host/key", "rtmp://host/***"),
        ("rtsp://nvr:7447/x7Kq92LmPa03ZrTb", "rtsp://nvr:7447/***"),
        ("http://host/123e4567-e89b-12d3-a456-426614174000/a.mjpg", "http://host/***/a.mjpg"),
        ("rtsp://cam/Streaming/Channels/101", "rtsp://cam/Streaming/Channels/101"),
        ("rtsp://cam/h264Preview_01_main", "rtsp://cam/h264Preview_01_main"),
        (
            'rtmpsrc location="rtmp://host/live/key live=1" ! flvdemux',
            'rtmpsrc location="rtmp://host/live/***" ! flvdemux',
        ),
        ("srtsrc uri=srt://host:9?a=b streamid=c ! tsdemux", "srtsrc uri=srt://host:9?a=*** streamid=*** ! tsdemux"),
        ("photos/img?.jpg", "photos/img?.jpg"),
        ("udp://@:5600", "udp://@:5600"),
        ("rtsp://cam:554/live", "rtsp://cam:554/live"),
    ],
)
def test_credentials_are_hidden_and_the_rest_is_kept(text, shown):
    assert redact(text) == shown


@given(st.text("ab1@/:#?&! é[", min_size=1, max_size=12))
def test_any_password_is_hidden_and_reaches_the_camera_unchanged(tail):
    address = f"rtsp://admin:x{tail}@cam:554/live"

    parts = urlsplit(normalized(address))

    assert (unquote(parts.password), parts.hostname, parts.port, parts.path) == (f"x{tail}", "cam", 554, "/live")
    assert redact(address) == "rtsp://***@cam:554/live"


@pytest.mark.parametrize("address", ["rtsp://cam:554/a@b", "rtsp://cam/a@b", "rtsp://u:p%40w@cam/a", "udp://@:5600"])
def test_a_correct_address_is_left_alone(address):
    assert normalized(address) == address
