"""Runs the short swarm on AutoGen once, and prints its figures as JSON.

The one argument is the swarm, as JSON from the driver.
"""

import asyncio
import json
import os
import resource
import sys
import time

from autogen_agentchat.agents import AssistantAgent
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import DefaultAioHttpClient

SWARM = json.loads(sys.argv[1])
ABILITIES = {
    "family": "unknown",
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
    "vision": False,
}


async def measure() -> dict[str, float]:
    queries: list[str] = []

    async def lookup(query: str) -> str:
        queries.append(query)
        return str(SWARM["facts"][query])

    tool = FunctionTool(lookup, SWARM["tool_description"], name=SWARM["tool"])
    model = OpenAIChatCompletionClient(
        model=SWARM["model"],
        model_info=ABILITIES,
        base_url=SWARM["base_url"],
        api_key="mock",
        # The SDK's own advice for many requests at once.
        http_client=DefaultAioHttpClient(),
    )
    tasks, turns = SWARM["tasks"], len(SWARM["facts"]) + 1

    async def work(task: str) -> str:
        agent = AssistantAgent(
            "worker", model, tools=[tool], system_message=SWARM["prompt"], max_tool_iterations=turns
        )
        return str((await agent.run(task=task)).messages[-1].content)

    async def wave() -> None:
        queries.clear()
        answers = await asyncio.gather(*map(work, tasks))
        if set(answers) != {SWARM["answer"]} or len(queries) != len(tasks) * (turns - 1):
            raise SystemExit("the swarm did not do all of its work")

    await wave()
    start = time.process_time()
    for _ in range(SWARM["waves"]):
        await wave()
    seconds = time.process_time() - start
    await model.close()
    return {
        "cpu_micros_per_call": seconds * 1e6 / (SWARM["waves"] * len(tasks) * turns),
        "peak_mebibytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
print(json.dumps(asyncio.run(measure())))
