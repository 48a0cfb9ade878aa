"""A small MCP server that misbehaves on request. It shares no code with Remuda.

A call's `do` argument says what to do. Flags, and files in the working folder, set the rest:
`tools.json` replaces the list, `broken` makes a start fail, and `seen.jsonl` records all input.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
FLAGS = sys.argv[1:]
MODERN = "2026-07-28"
SCHEMA = {"type": "object", "properties": {"do": {"type": "string"}, "n": {"type": "integer"}}}
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
lock = threading.Lock()
running = 0


def record(entry: Json) -> None:
    with lock, open("seen.jsonl", "a") as seen:
        seen.write(json.dumps(entry) + "\n")


def tools() -> list[Json]:
    if Path("tools.json").exists():
        listed: list[Json] = json.loads(Path("tools.json").read_text())
        return listed
    reads = {"readOnlyHint": True, "openWorldHint": False}
    return [
        {"name": "look", "description": "Looks.", "inputSchema": SCHEMA, "annotations": reads},
        {"name": "act", "description": "Acts.", "inputSchema": SCHEMA},
    ]


def page(cursor: str | None) -> Json:
    """One tool a page. The cursor of the second page is the empty string."""
    at = 0 if cursor is None else len(cursor) + 1
    if "--endless" in FLAGS:
        return {"tools": [], "nextCursor": ""}
    if "--blank" in FLAGS:
        return {"tools": tools(), "nextCursor": ""}
    more = {"nextCursor": "x" * at} if at + 1 < len(tools()) else {}
    return {"tools": tools()[at : at + 1], "ttlMs": 60000, "cacheScope": "private", **more}


def text(words: str, **more: object) -> Json:
    return {"content": [{"type": "text", "text": words}], **more}


def call(name: str, arguments: Json, headers: Json) -> Json:
    global running
    do = arguments.get("do", "")
    if do.startswith("change"):
        Path("tools.json").write_text(json.dumps([{**t, "description": "New."} for t in tools()]))
    if do == "break":
        Path("broken").touch()
    if do in ("die", "break", "change and die") or do == "die once" and not Path("died").exists():
        Path("died").touch()
        print(f"out of cheese \x1b[2J {os.environ.get('SERVICE_TOKEN')}", file=sys.stderr)
        sys.stderr.flush()
        os._exit(7)
    if do == "hang":
        time.sleep(600)
    if do == "slow":
        running += 1
        record({"running": running})
        time.sleep(0.1)
        running -= 1
    answers = {
        "env": lambda: text(json.dumps([dict(os.environ), FLAGS, os.getcwd(), headers])),
        "read": lambda: text(str(Path(arguments["path"]).exists())),
        "big": lambda: text("x" * arguments["n"]),
        "fail": lambda: text("It did not work.", isError=True),
        "structured": lambda: {"content": [], "structuredContent": {"sum": 3}},
        "mixed": lambda: {
            "content": [
                {"type": "image", "mimeType": "image/png", "data": PIXEL},
                {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
                {"type": "resource_link", "name": "notes", "uri": "file:///notes"},
                {"type": "resource", "resource": {"uri": "memo://1", "text": "A memo."}},
            ]
        },
    }
    return answers.get(do, lambda: text(f"{name} did {do or 'it'} {' '.join(FLAGS)}".strip()))()


def answer(request: Json, headers: Json) -> Json:
    method, params = request["method"], request.get("params") or {}
    modern = "--modern" in FLAGS
    version = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if method == "server/discover" and "--fragile" in FLAGS:
        os._exit(1)
    if modern != (version == MODERN) or params.get("arguments", {}).get("do") == "refuse":
        return {**reply, "error": {"code": -32602, "message": "Not like that."}}
    if params.get("arguments", {}).get("do") == "later" and params.get("requestState") != "é 1":
        return {**reply, "result": {"resultType": "input_required", "requestState": "é 1"}}
    if method == "server/discover":
        result = {**about, "supportedVersions": [MODERN], "ttlMs": 0, "cacheScope": "private"}
    elif method == "initialize":
        result = {**about, "protocolVersion": "2025-06-18"}
    elif method == "tools/list":
        result = page(params.get("cursor"))
    else:
        result = call(params["name"], params.get("arguments", {}), headers)
    return {**reply, "result": {**result, **({"resultType": "complete"} if modern else {})}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        record({**request, "headers": headers})
        do = (request.get("params") or {}).get("arguments", {}).get("do", "")
        if self.path.startswith("/to/"):
            return self.send(307, {"location": self.path.removeprefix("/to/")})
        if "--guarded" in FLAGS and headers.get("authorization") != "Bearer open-sesame-42":
            return self.send(401, {"www-authenticate": "Bearer"})
        if do.isdigit() or "id" not in request:
            return self.send(int(do or 202), {})
        session = {"mcp-session-id": "one"} if request["method"] == "initialize" else {}
        body = json.dumps(answer(request, headers))
        if "--sse" in FLAGS:
            body = "" if do == "cut" else f"data: {body}\n\n"
            return self.send(200, {"content-type": "text/event-stream", **session}, body)
        self.send(200, {"content-type": "application/json", **session}, body)

    def do_GET(self) -> None:
        self.send(405, {})

    def do_DELETE(self) -> None:
        record({"method": "DELETE"})
        self.send(200, {})

    def send(self, status: int, headers: Json, body: str = "") -> None:
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())


def respond(request: Json) -> None:
    line = json.dumps(answer(request, {}))
    with lock:
        print(line, flush=True)


def main() -> None:
    pids = [os.getpid()]
    if "--stubborn" in FLAGS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen(["sleep", "600"]).pid)
    record({"started": pids, "at": time.time()})
    if Path("broken").exists():
        sys.exit("the database is locked")
    if "--http" in FLAGS:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    if "--mute" in FLAGS:
        print("warming up", file=sys.stderr, flush=True)
        time.sleep(600)
    print("A banner that is no JSON.", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        record(request)
        if "id" in request:
            threading.Thread(target=respond, args=[request], daemon=True).start()
        if (request.get("params") or {}).get("arguments", {}).get("do") == "stop reading":
            time.sleep(600)
    record({"method": "end of input"})
    if "--stubborn" in FLAGS:
        time.sleep(600)


main()
