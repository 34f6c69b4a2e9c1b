"""An S3 server on loopback, behind a proxy with which a test can watch and spoil requests."""

import contextlib
import functools
import http.client
import logging
import os
import socket
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
from moto.server import ThreadedMotoServer

KEY_ID, SECRET, TOKEN, REGION = "test-key-id", "test-secret-key", "test-session-token", "us-east-1"
# The server is not safe for threads, and S3 decides a conditional put in one step.
ONE_AT_A_TIME = threading.Lock()


@functools.cache
def server_port():
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return server.get_host_and_port()[1]


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def is_commit(self):
        return self.method == "PUT" and "/_delta_log/" in self.path and self.path.endswith(".json")

    def forward(self):
        """Gives the server's status, headers and body."""
        connection = http.client.HTTPConnection("127.0.0.1", server_port(), timeout=60)
        with ONE_AT_A_TIME, contextlib.closing(connection):
            connection.request(self.method, self.path, self.body, self.headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()


def error(status, code, details=""):
    body = f"<?xml version='1.0'?><Error><Code>{code}</Code>{details}</Error>".encode()
    return status, {"Content-Length": str(len(body))}, body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.server.bucket.receive(self.rfile, length) if length else b""
        if len(body) < length:
            raise ConnectionError("the client left, and the server would wait for the rest")
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers.pop("expect", None)
        request = Request(self.command, self.path, headers, body)
        self.server.bucket.requests.append(request)
        status, headers, body = self.server.bucket.answer(request) or (None, {}, b"")
        with contextlib.suppress(ConnectionError):
            if status:
                self.send_response_only(status)
                for name in headers.keys() - {"Connection"}:
                    self.send_header(name, headers[name])
                self.end_headers()
                self.server.bucket.send(self.wfile, b"" if self.command == "HEAD" else body)
            is_short = self.command != "HEAD" and len(body) < int(headers.get("Content-Length", 0))
            if not status or is_short:
                self.close_connection = True
                self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """A client may leave at any time."""


class Bucket:
    """`answer` is what the proxy does with a request. To give None is to cut the connection.

    `receive` and `send` move the bodies, and a test may replace them too.
    """

    def __init__(self):
        self.name, self.requests, self.answer = f"b{uuid.uuid4().hex}", [], Request.forward
        self.url = f"s3://{self.name}"
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{server_port()}",
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
            region_name=REGION,
        )
        self.client.create_bucket(Bucket=self.name)
        self.proxy = Proxy(("127.0.0.1", 0), Handler)
        self.proxy.bucket, self.endpoint = self, f"http://127.0.0.1:{self.proxy.server_port}"
        threading.Thread(target=self.proxy.serve_forever, args=[0.02], daemon=True).start()

    def receive(self, stream, length):
        return stream.read(length)

    def send(self, stream, body):
        stream.write(body)

    def close(self):
        self.proxy.shutdown()
        self.proxy.server_close()

    @property
    def options(self):
        return {
            "aws_endpoint": self.endpoint,
            "aws_allow_http": "true",
            "aws_region": REGION,
            "aws_access_key_id": KEY_ID,
            "aws_secret_access_key": SECRET,
            "aws_session_token": TOKEN,
        }

    def environment(self, with_options=True):
        """Nothing of the machine's own settings, which could lead to a real store."""
        options = self.options if with_options else {}
        return {"PATH": os.environ["PATH"]} | {name.upper(): v for name, v in options.items()}

    def put(self, key, body):
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def upload(self, folder, prefix):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"
