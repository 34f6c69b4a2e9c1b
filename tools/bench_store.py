"""Prints scans of an object store beside the peers': bench_store.py WEIR TABLES.

The store is a server on loopback that speaks enough of S3 to be read, and waits before each answer.
"""

import os
import re
import sys
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from bench_report import Report
from bench_scan import against_peers

LATENCY_SECONDS = 0.03
WORK = [
    ("plain", "16 columns"),
    ("dv20", "16 columns"),
    ("dv20", "4 columns"),
    ("events_dv5", "all columns"),
    ("logs", "all columns"),
]


class Store(ThreadingHTTPServer):
    """Its one bucket is a folder."""

    request_queue_size = 256

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Store

    def do_GET(self) -> None:
        time.sleep(LATENCY_SECONDS)
        address = urlsplit(self.path)
        path = self.server.folder.joinpath(*unquote(address.path).split("/")[2:])
        if "list-type" in address.query:
            self.send_text(200, self.listing(dict(parse_qsl(address.query))))
        elif path.is_file() and ".." not in path.parts:
            self.send_file(path)
        else:
            self.send_text(404, "<Error><Code>NoSuchKey</Code></Error>")

    do_HEAD = do_GET

    def listing(self, query: dict[str, str]) -> str:
        folder, entries = self.server.folder, []
        for path in sorted(filter(Path.is_file, (folder / query["prefix"]).rglob("*"))):
            if (key := str(path.relative_to(folder))) > query.get("start-after", ""):
                changed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(path.stat().st_mtime))
                entries.append(
                    f"<Contents><Key>{escape(key)}</Key><Size>{path.stat().st_size}</Size><LastModified>{changed}</LastModified></Contents>"
                )
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>"

    def send_head(self, status: int, length: int, headers: dict[str, str]) -> bool:
        """Gives whether a body is to follow."""
        self.send_response_only(status)
        for name, value in ({"Content-Length": str(length)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        return self.command == "GET"

    def send_text(self, status: int, text: str) -> None:
        if self.send_head(status, len(text.encode()), {}):
            self.wfile.write(text.encode())

    def send_file(self, path: Path) -> None:
        facts = path.stat()
        start, end = 0, facts.st_size
        headers = {
            "ETag": f'"{facts.st_ino}"',
            "Last-Modified": formatdate(facts.st_mtime, usegmt=True),
        }
        if wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            start = int(wanted[1]) if wanted[1] else max(0, end - int(wanted[2]))
            end = min(end, int(wanted[2]) + 1) if wanted[1] and wanted[2] else end
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{facts.st_size}"
        if self.send_head(206 if wanted else 200, end - start, headers):
            with path.open("rb") as file:
                self.connection.sendfile(file, start, end - start)


def serve(folder: Path) -> dict[str, str]:
    """Starts the store, and gives the environment that leads to it."""
    store = Store(folder)
    threading.Thread(target=store.serve_forever, daemon=True).start()
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": "benchmark",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def main() -> None:
    weir, folder = sys.argv[1:]
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(serve(Path(folder).resolve()))
    report = Report("store")
    for table, label in WORK:
        row = against_peers(Path(weir), f"s3://tables/{table}", label)
        row.target = None
        report.add(row)


if __name__ == "__main__":
    main()
