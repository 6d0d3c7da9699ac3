"""The API of openapi.yaml, which knows nothing of Sayso. It forgets its notes when it stops."""

import itertools
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

notes = {"/notes/1": {"id": 1, "title": "Old packing list"}}
ids = itertools.count(2)


class Notes(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(
            list(notes.values()) if self.path == "/notes" else notes.get(self.path)
        )

    def do_POST(self) -> None:
        number = next(ids)
        note = json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | {
            "id": number
        }
        notes[f"/notes/{number}"] = note
        self.answer(note)

    def do_DELETE(self) -> None:
        self.answer(notes.pop(self.path, None))

    def answer(self, found: object) -> None:
        self.send_response(404 if found is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(f"{json.dumps(found)}\n".encode())


ThreadingHTTPServer(("127.0.0.1", 8432), Notes).serve_forever()
