"""`remuda serve` in a folder of its own, for the length of a test."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PROGRAM = os.environ["REMUDA_BIN"]
TEAM = Path(__file__).with_name("team.yaml")
TOKEN = "the-token-for-programs"
OPERATOR = "the-token-of-the-operator"
TOOL_MARKUP = "<img id=from-tool src=x onerror='window.ran = true'>"


@dataclass
class Served:
    url: str
    folder: Path


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        path = Path(name)
        shutil.copy(TEAM, path)
        (path / "data").mkdir()
        (path / "data/page.txt").write_text(TOOL_MARKUP)
        yield path


@contextmanager
def serve(team: str | None = None, **variables: str) -> Iterator[Served]:
    with folder() as path:
        if team:
            (path / "team.yaml").write_text(team)
        variables |= {"REMUDA_TOKEN": TOKEN, "REMUDA_OPERATOR_TOKEN": OPERATOR}
        words = [PROGRAM, "serve", "team.yaml", "--listen", "0", "--state", "state"]
        with subprocess.Popen(
            [*words, "--drain", "0s"],
            cwd=path,
            env=os.environ | variables,
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                assert server.stderr
                line = next(line for line in server.stderr if line.startswith("Serving"))
                yield Served(line.split()[-1], path)
            finally:
                server.terminate()
