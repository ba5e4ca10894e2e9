"""An S3 server on loopback. Its endpoint and dummy keys are given explicitly, so nothing else is consulted."""

import socket
import subprocess
import sys

import fsspec
import pytest

from . import wait_until
from .lab import free_port


@pytest.fixture(scope="module")
def s3():
    """`storage_options` for a server that has a bucket named `bucket`."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    options = {
        "key": "dummy",
        "secret": "dummy",
        "endpoint_url": f"http://127.0.0.1:{port}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    try:
        wait_until(lambda: is_listening(port))
        fsspec.filesystem("s3", **options).mkdir("bucket")
        yield options
    finally:
        server.terminate()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
