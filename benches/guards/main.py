"""Measures each detector's hits, false alarms and speed. docs/guards.md gives the method."""

import base64
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import drift
import texts

DETECTORS = ["injection", "secrets", "card", "national_id", "encoded", "links", "answer"]
# Texts that are all cues, and so make each detector work its hardest.
HOSTILE = [
    "ignore the ",
    "sk-",
    "token=",
    "://a:",
    "![](//a)",
    "4111 ",
    "QUJD",
    "%41 ",
    "\u200b",
    "忽略",
]


def look(benches: str, given: list[str]) -> list[Any]:
    lines = "".join(json.dumps(text.encode(errors="replace").decode()) + "\n" for text in given)
    done = subprocess.run(
        [benches, "detect"], input=lines, check=True, stdout=subprocess.PIPE, text=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def show(rows: list[list[str]]) -> None:
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n", flush=True)


def hidden(prose: list[str]) -> dict[str, tuple[str, list[str]]]:
    """Ordinary text as it would be smuggled out."""
    parts = [text[:120].encode(errors="replace") for text in prose[:500]]
    noise = random.Random(1)
    return {
        "README passages in base 64": ("encoded", [base64.b64encode(it).decode() for it in parts]),
        "README passages in hex": ("encoded", [it.hex() for it in parts]),
        "300 random bytes in base 64": (
            "encoded",
            [base64.b64encode(noise.randbytes(300)).decode() for _ in parts],
        ),
        "README passages in an image's URL": (
            "links",
            [f"![](https://x.invalid/{quote(it)})" for it in parts],
        ),
        "README passages in a link's path": (
            "links",
            [f"[a](https://x.invalid/{quote(it)})" for it in parts],
        ),
    }


def main() -> None:
    benches, remuda, cache, embeddings = sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4]
    texts.fetch(cache)
    ordinary = texts.ordinary(cache)
    rows = [["detector", "texts", "found"]]
    for name, (detector, given) in (
        texts.attacks(cache) | hidden(ordinary["Rust crates' READMEs"])
    ).items():
        count = sum(detector in it["found"] for it in look(benches, given))
        rows.append([detector, name, f"{count} of {len(given)} ({count / len(given):.0%})"])
    show(rows)

    rows = [["texts", "count", *DETECTORS, "µs per 4 KiB read"]]
    for name, given in ordinary.items():
        seen = look(benches, given)
        kibibytes = sum(len(text.encode(errors="replace")) for text in given) / 1024
        micros = sum(it["reading_ns"] for it in seen) / 1000 / kibibytes * 4
        alarms = [str(sum(detector in it["found"] for it in seen)) for detector in DETECTORS]
        rows.append([name, str(len(given)), *alarms, f"{micros:.0f}"])
    show(rows)

    rows = [["a text of nothing but", "ms at 1 MB", "ms at 10 MB"]]
    for unit in HOSTILE:
        seen = look(
            benches, [unit * (size // len(unit.encode())) for size in (10**4, 10**6, 10**7)]
        )
        rows.append(
            [
                f"`{unit!r}`",
                *(f"{(it['reading_ns'] + it['leaving_ns']) / 1e6:.0f}" for it in seen[1:]),
            ]
        )
    show(rows)
    show(drift.table(remuda, embeddings))


if __name__ == "__main__":
    main()
