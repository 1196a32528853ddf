"""Explain in plain words why a connection failed. The cause is often the wrong one of a server's ports."""

import re

import aiohttp

REFUSED = "the connection was refused"
_NO_TLS = r"WRONG_VERSION_NUMBER|RECORD_LAYER_FAILURE|PACKET_LENGTH_TOO_LONG"
# HTTP/2 opens with a frame of settings, which aiohttp quotes as a bad status line.
_SETTINGS_FRAME = r"\\x00\\x00.{1,4}\\x04\\x00\\x00\\x00\\x00\\x00"


def over_http(error: aiohttp.ClientError) -> str:
    """Explain an error of aiohttp's, or return its own text."""
    if isinstance(error, aiohttp.ClientResponseError):
        if re.search(_SETTINGS_FRAME, error.message):
            return "that port speaks gRPC, not HTTP; use grpc:// (V2Grpc), or the server's HTTP port"
        return "its answer is not HTTP; check the port"
    if isinstance(error, aiohttp.ClientSSLError) and re.search(_NO_TLS, str(error)):
        return "that port does not speak TLS; use http://, or check the port"
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        if isinstance(error.os_error, ConnectionRefusedError):
            return REFUSED
        if isinstance(error.os_error, ConnectionResetError):
            return "it hung up at once, as a port without TLS does; use http://, or check the port"
    return str(error)


def over_grpc(details: str, *, tls: bool) -> str:
    """Explain the details of a gRPC error, or return them as they are."""
    if "failed to connect to all addresses" not in details:
        return details
    if "Connection refused" in details:
        return REFUSED
    if re.search(_NO_TLS, details):
        return "that port does not speak TLS; use grpc://, or check the port"
    if re.search(r"http1\.x server|(?i:missing selected ALPN)", details):
        return f"that port speaks HTTP, not gRPC; use http{'s' * tls}:// (V2Http), or the server's gRPC port"
    if not tls and re.search(r"Socket closed|Connection reset|Broken pipe|End of TCP stream", details):
        return (
            "it hung up without speaking gRPC, as a port for HTTP or TLS does; use http:// (V2Http) or "
            "grpcs://, or the server's gRPC port"
        )
    return details
