"""The client that the conformance suite starts: `remuda`, with a team that calls every tool.

The suite gives the server's URL as the last argument. Nothing here speaks MCP.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def remuda(command: list[str], contracts: Json, calls: list[Json]) -> Json:
    grants = [f"s.{name}" for name in contracts]
    script = [{"calls": [call]} for call in calls] + [{"say": "Results: {{results}}"}]
    team = {
        "version": 1,
        "entry": "lead",
        "models": {"default": {"provider": "sim", "script": {"lead": script}}},
        "servers": {"s": {"url": sys.argv[-1], "tools": contracts}},
        "agents": {"lead": {"prompt": "Call each tool.", "tools": grants}},
    }
    Path("team.yaml").write_text(json.dumps(team))
    words = [os.environ["REMUDA_BIN"], command[0], "team.yaml", *command[1:], "--json"]
    result: Json = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    return result


def arguments(tool: Json, tools: list[Json]) -> Json:
    """A sample of each required argument. A `schema` is that of the server's other tool."""
    schema = tool["parameters"]
    if "schema" in schema.get("required", []):
        return {"schema": next(other for other in tools if other != tool)["parameters"]}
    return {
        name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", [])
    }


def given(arguments: Json) -> Json:
    """Without nulls, which the suite passes where its schema, and so the gate, allows none."""
    return {name: value for name, value in arguments.items() if value is not None}


listing = remuda(["tools"], {}, [])
tools = [tool for tool in listing["servers"]["s"]["tools"] if tool["fault"] is None]
wanted = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls")
wanted = wanted or [{"name": tool["name"], "arguments": arguments(tool, tools)} for tool in tools]
calls = [{"tool": f"s__{call['name']}", "arguments": given(call["arguments"])} for call in wanted]
print(remuda(["run", "go"], {tool["name"]: {"effect": "read"} for tool in tools}, calls)["output"])
