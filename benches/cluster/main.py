"""What a cluster adds to each model call, and what its nodes ask of NATS. docs/cluster.md gives the method."""

import argparse
import json
import resource
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from rig import Nats, Process, Provider, cpu_seconds, until

CHAIN, INPUTS, TURNS, NODES, WAITING, WATCHED_SECONDS = 100, 1000, 10, 3, 300, 15
TEAM = """
version: 1
name: measured
entry: reader
models:
  default: {provider: openai-chat, model: m, base_url: 'URL', stream: false, max_output_tokens: 64, concurrency: 512}
budget: {tokens: 1000m}
limits: {turns: 200, live_inputs: 384, stall: 10m}
tools: {read: {builtin: read_file, root: files}}
agents: {reader: {prompt: Read., tools: [read], replicas: 512}}
"""

Figures = dict[str, float]


class Bench:
    def __init__(self, program: Path, nats_server: Path, folder: Path) -> None:
        self.program, self.nats_server, self.folder, self.provider = (
            program,
            nats_server,
            folder,
            Provider(),
        )
        (folder / "team.yaml").write_text(
            TEAM.replace("URL", f"http://127.0.0.1:{self.provider.server_port}/v1")
        )
        (folder / "files").mkdir()
        for turn in range(CHAIN):
            (folder / f"files/{turn}.txt").write_text(
                f"Line {turn} of a report on the ferry. " * 30
            )

    def remuda(self, *words: str, log: Path | None = None) -> Process:
        command = [str(self.program), *words, "--state", "state"]
        with (log or self.folder / "log").open("w") as out:
            return subprocess.Popen(command, cwd=self.folder, stdout=out, stderr=out)

    def start(self, inputs: int, turns: int, flags: list[str]) -> Process:
        (self.folder / "rows.csv").write_text("task\n" + f"{turns}\n" * inputs)
        self.provider.arrivals.clear()
        return self.remuda("run", "team.yaml", "--inputs", "rows.csv", "--json", "--quiet", *flags)

    def run(self, inputs: int, turns: int, flags: list[str]) -> float:
        """Gives the CPU time of the process that `remuda run` is."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        code, said = self.start(inputs, turns, flags).wait(), (self.folder / "log").read_text()
        if code != 0 or {json.loads(said)["usage"]["model_calls"], len(self.provider.arrivals)} != {
            inputs * turns
        }:
            raise RuntimeError(f"the run did not do its work: {said[:2000]}")
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    def latency(self, flags: list[str]) -> Figures:
        self.run(1, CHAIN, flags)
        gaps = [(later - earlier) * 1e3 for earlier, later in pairwise(self.provider.arrivals)]
        return {
            "from one request to the next, median, ms": statistics.median(gaps),
            "the same, 95th percentile, ms": statistics.quantiles(gaps, n=20)[-1],
        }

    @contextmanager
    def cluster(self, servers: int) -> Iterator[tuple[Nats, list[Process]]]:
        nats, nodes = Nats(self.nats_server, servers, self.folder), []
        try:
            until(nats.is_ready)
            while not nats.is_whole():
                nats.stop()
                nats = Nats(self.nats_server, servers, self.folder)
                until(nats.is_ready)
            logs = [self.folder / f"node{at}" for at in range(NODES)]
            nodes = [
                self.remuda("worker", "team.yaml", "--nats", nats.url, log=log) for log in logs
            ]
            until(lambda: all("Joined" in log.read_text() for log in logs))
            yield nats, nodes
        finally:
            for node in nodes:
                node.kill()
                node.wait()
            nats.stop()

    def alone(self) -> Figures:
        cpu = self.run(INPUTS, TURNS, [])
        return {
            **self.latency([]),
            "CPU for each call, where agents run, µs": cpu / (INPUTS * TURNS) * 1e6,
        }

    def spread(self, servers: int) -> Figures:
        with self.cluster(servers) as (nats, nodes):
            flags, calls = ["--nats", nats.url], INPUTS * TURNS

            def counts() -> Figures:
                return {
                    **nats.counts(),
                    "nodes": sum(map(cpu_seconds, nodes)),
                    "time": time.perf_counter(),
                }

            def since(before: Figures) -> Figures:
                return {name: count - before[name] for name, count in counts().items()}

            def each_second() -> Figures:
                before = counts()
                time.sleep(WATCHED_SECONDS)
                used = since(before)
                return {name: count / used["time"] / NODES for name, count in used.items()}

            idle, latency, before = each_second(), self.latency(flags), counts()
            client, used = self.run(INPUTS, TURNS, flags), since(before)
            follower = self.start(WAITING, 0, flags)
            until(lambda: len(self.provider.arrivals) == WAITING)
            follower.kill()
            follower.wait()
            waiting = each_second()
        return {
            **latency,
            "CPU for each call, where agents run, µs": used["nodes"] / calls * 1e6,
            "the same in the client, µs": client / calls * 1e6,
            "the same in all NATS servers, µs": used["cpu"] / calls * 1e6,
            "calls a second, with everything on this machine": calls / used["time"],
            "messages that nodes send for each call": used["sent"] / calls,
            "their bytes": used["sent bytes"] / calls,
            "writes to the journal for each call": used["REMUDA"] / calls,
            "bytes kept": used["kept bytes"] / calls,
            "writes of slices a second, by each busy node": used["REMUDA_STATE"]
            / used["time"]
            / NODES,
            "messages a second from an idle node": idle["sent"],
            f"from a node whose {WAITING // NODES} inputs wait for a model": waiting["sent"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("nats_server", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    columns = ["one process", "one NATS server", "three"]
    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.program.resolve(), arguments.nats_server.resolve(), Path(folder))
        for _ in range(arguments.rounds):
            for column, figures in zip(
                columns, [bench.alone(), bench.spread(1), bench.spread(3)], strict=True
            ):
                for name, figure in figures.items():
                    rows[name][column].append(figure)
    print(f"| | {' | '.join(columns)} |\n|---|---|---|---|")
    for name, row in rows.items():
        medians = [statistics.median(row[column]) if row[column] else None for column in columns]
        cells = ["" if it is None else f"{it:,.1f}" if it < 100 else f"{it:,.0f}" for it in medians]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
