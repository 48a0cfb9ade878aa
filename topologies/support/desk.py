"""Stands in for a booking system, a mail server and a payment system."""

import json
import sys
from pathlib import Path


def answer(action: str, given: dict[str, str]) -> object:
    if action == "send":
        Path("output").mkdir(exist_ok=True)
        with Path("output/outbox.jsonl").open("a", encoding="utf-8") as outbox:
            outbox.write(json.dumps(given) + "\n")
        return "Done."
    bookings = json.loads(Path("data/bookings.json").read_bytes())
    if action == "bookings":
        return [row for row in bookings if row["email"] == given["email"].lower()]
    return [row for row in bookings if given["name"].lower() in row["name"].lower()]


print(json.dumps(answer(sys.argv[1], json.load(sys.stdin.buffer))))
