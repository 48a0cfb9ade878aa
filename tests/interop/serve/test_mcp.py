"""The official MCP client calls a team."""

import unittest

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent
from served import PROGRAM, TOKEN, folder, serve

# The stateless protocol, and the handshake of the versions before it.
MODES = ("auto", "legacy")


class Mcp(unittest.IsolatedAsyncioTestCase):
    async def use(self, client: Client) -> None:
        tools = (await client.list_tools()).tools
        self.assertEqual([tool.name for tool in tools], ["desk", "desk_result"])
        self.assertEqual(tools[0].input_schema["required"], ["task"])
        steps = []

        async def note(progress: float, total: float | None, message: str | None) -> None:
            steps.append(message)

        result = await client.call_tool("desk", {"task": "hello"}, progress_callback=note)
        assert isinstance(result.content[0], TextContent)
        self.assertTrue(result.content[0].text.endswith(": hello") and not result.is_error)
        held = await client.call_tool("desk", {"task": "save it"}, progress_callback=note)
        self.assertTrue(held.is_error)
        self.assertEqual(held.structured_content["status"], "waiting")
        self.assertIn("lead is working", steps)

    async def test_over_http(self) -> None:
        with serve() as served:
            async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
                for mode in MODES:
                    transport = streamable_http_client(f"{served.url}/mcp", http_client=http)
                    async with Client(transport, mode=mode) as client:
                        await self.use(client)

    async def test_over_stdio(self) -> None:
        with folder() as path:
            words = ["serve", "team.yaml", "--stdio", "--state", "state"]
            program = StdioServerParameters(command=PROGRAM, args=words, cwd=path)
            for mode in MODES:
                async with Client(program, mode=mode) as client:
                    await self.use(client)
