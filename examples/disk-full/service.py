"""A service that answers 507 while it has rotated logs. It starts with one."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

LOGS = Path(__file__).with_name("logs")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        full = any(LOGS.glob("api.log.*"))
        self.send_response(507 if full else 200)
        self.end_headers()
        self.wfile.write(b"disk full" if full else b"ok")


LOGS.mkdir(exist_ok=True)
(LOGS / "api.log.1").write_text("an old line\n", encoding="utf-8")
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
