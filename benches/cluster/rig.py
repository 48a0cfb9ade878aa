"""The processes that are measured, and a provider for them, all on loopback."""

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Process = subprocess.Popen[bytes]


def until(holds: Callable[[], bool]) -> None:
    for _ in range(1200):
        if holds():
            return
        time.sleep(0.05)
    raise TimeoutError("a process did not get ready")


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def free_ports(count: int) -> list[int]:
    with ExitStack() as taken:
        return [
            taken.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


class Provider(ThreadingHTTPServer):
    """Has each task read a file until it has made as many requests as its text says. `0` gets no reply."""

    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Replier)
        self.arrivals: list[float] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Replier(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: Provider

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.arrivals.append(time.perf_counter())
        turns, turn = int(messages[1]["content"]), len(messages) // 2
        if turns == 0:
            threading.Event().wait()
        function = {"name": "read", "arguments": json.dumps({"path": f"{turn}.txt"})}
        call = {"tool_calls": [{"id": f"c{turn}", "type": "function", "function": function}]}
        message, reason = (call, "tool_calls") if turn < turns else ({"content": "Done."}, "stop")
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
        body = json.dumps(
            {"choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 20}}
        ).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Nats:
    def __init__(self, program: Path, count: int, folder: Path) -> None:
        free = free_ports(3 * count)
        ports = [free[at::count] for at in range(count)]
        routes = ",".join(f"nats://127.0.0.1:{route}" for _, route, _ in ports)
        self.url = ",".join(f"nats://127.0.0.1:{client}" for client, _, _ in ports)
        self.monitors = [monitor for _, _, monitor in ports]
        self.servers: list[Process] = []
        for at, (client, route, monitor) in enumerate(ports):
            words = f"-n n{at} -a 127.0.0.1 -p {client} -m {monitor} -js -sd {tempfile.mkdtemp(dir=folder)}"
            if count > 1:
                words += f" --cluster_name c --cluster nats://127.0.0.1:{route} --routes {routes}"
            self.servers.append(
                subprocess.Popen([program, *words.split()], cwd=folder, stderr=subprocess.DEVNULL)
            )

    def ask(self, page: str) -> list[Any]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return [json.load(direct.open(f"http://127.0.0.1:{port}/{page}")) for port in self.monitors]

    def is_ready(self) -> bool:
        try:
            return all(answer["status"] == "ok" for answer in self.ask("healthz"))
        except OSError:
            return False

    def is_whole(self) -> bool:
        """Now and then, two new servers elect a leader that never takes the third in."""
        count = len(self.servers)
        return count == 1 or any(
            answer["meta_cluster"]["cluster_size"] == count for answer in self.ask("jsz")
        )

    def stop(self) -> None:
        for server in self.servers:
            server.kill()
            server.wait()

    def counts(self) -> dict[str, float]:
        """What its open connections have sent, what its streams have stored, and its CPU."""
        connections = [each for answer in self.ask("connz") for each in answer["connections"]]
        details = self.ask("jsz?streams=true")[0]["account_details"][0]["stream_detail"]
        streams = {stream["name"]: stream["state"] for stream in details}
        return {
            "sent": sum(each["in_msgs"] for each in connections),
            "sent bytes": sum(each["in_bytes"] for each in connections),
            "kept bytes": streams["REMUDA"]["bytes"],
            "cpu": sum(map(cpu_seconds, self.servers)),
            **{name: state["last_seq"] for name, state in streams.items()},
        }
