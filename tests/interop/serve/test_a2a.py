"""The official A2A client drives a team, and an agent on the official server works within one."""

import asyncio
import socket
import unittest
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
import uvicorn
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers.proto_helpers import (
    get_artifact_text,
    get_data_parts,
    new_data_message,
    new_task_from_user_message,
    new_text_message,
    new_text_part,
)
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Message,
    Role,
    SendMessageRequest,
    StreamResponse,
    TaskState,
)
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract, inject
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from served import OPERATOR, TOKEN, serve
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

TEAM = """
version: 1
entry: lead
models:
  default:
    provider: sim
    script:
      lead:
        - calls: [{tool: delegate_to_shouter, arguments: {task: "{{task}}"}}]
        - say: "It said: {{result}}"
agents:
  lead: {prompt: Ask the shouter.}
  shouter: {a2a: {url: "URL", cost: 0.02}}
edges: [{from: lead, to: shouter}]
"""


@asynccontextmanager
async def connect(url: str, token: str, streaming: bool = True) -> AsyncIterator[Client]:
    headers = {"Authorization": f"Bearer {token}"}
    inject(headers)
    async with httpx.AsyncClient(headers=headers, timeout=60) as http:
        yield await create_client(url, ClientConfig(streaming=streaming, httpx_client=http))


def words(text: str, context: str | None = None) -> SendMessageRequest:
    message = new_text_message(text, context_id=context, role=Role.ROLE_USER)
    return SendMessageRequest(message=message)


async def send(client: Client, request: SendMessageRequest) -> list[StreamResponse]:
    return [event async for event in client.send_message(request)]


class Shouter(AgentExecutor):
    """Answers in capitals, within a span beneath its caller's. It never finishes `forever`."""

    def __init__(self, provider: TracerProvider) -> None:
        self.tracer = provider.get_tracer("shouter")
        self.began, self.cancelled = asyncio.Event(), asyncio.Event()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert isinstance(context.message, Message)
        task = new_task_from_user_message(context.message)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await event_queue.enqueue_event(task)
        await updater.start_work()
        with self.tracer.start_span("shout", extract(context.call_context.state["headers"])):
            self.began.set()
            await asyncio.sleep(1000 if context.get_user_input() == "forever" else 0.1)
        await updater.add_artifact([new_text_part(context.get_user_input().upper())])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self.cancelled.set()
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()


class Driving(unittest.IsolatedAsyncioTestCase):
    async def test_a_task_is_sent_streamed_followed_up_and_listed(self) -> None:
        with serve() as served:
            async with connect(served.url, TOKEN, streaming=False) as client:
                [answer] = await send(client, words("one"))
                self.assertEqual(answer.task.status.state, TaskState.TASK_STATE_COMPLETED)
            async with connect(served.url, TOKEN) as client:
                first, *_, artifact, last = await send(client, words("two", answer.task.context_id))
                self.assertEqual(first.task.context_id, answer.task.context_id)
                self.assertTrue(get_artifact_text(artifact.artifact_update.artifact))
                self.assertEqual(last.status_update.status.state, TaskState.TASK_STATE_COMPLETED)
                listed = await client.list_tasks(ListTasksRequest())
                self.assertEqual([it.id for it in listed.tasks], [first.task.id, answer.task.id])

    async def test_input_is_required_for_a_held_call_and_only_the_operator_gives_it(self) -> None:
        with serve() as served:
            async with connect(served.url, TOKEN) as client:
                held = (await send(client, words("save this")))[-1].status_update
                self.assertEqual(held.status.state, TaskState.TASK_STATE_INPUT_REQUIRED)
                [call] = get_data_parts(held.status.message.parts)[0]["approvals"]
                decision = {"approve": call["id"]}
                message = new_data_message(decision, task_id=held.task_id, role=Role.ROLE_USER)
                with self.assertRaisesRegex(Exception, "403"):
                    await send(client, SendMessageRequest(message=message))
            async with connect(served.url, OPERATOR) as client:
                done = (await send(client, SendMessageRequest(message=message)))[-1].status_update
                self.assertEqual(done.status.state, TaskState.TASK_STATE_COMPLETED)
            self.assertEqual((served.folder / "out/note.txt").read_text(), "save this")


class Within(unittest.IsolatedAsyncioTestCase):
    """One Python server is the remote agent, and the receiver of everybody's spans."""

    async def asyncSetUp(self) -> None:
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.spans: dict[bytes, Span] = {}
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
        self.shouter = Shouter(self.provider)
        interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        card = AgentCard(
            name="shouter",
            description="Shouts.",
            version="1",
            supported_interfaces=[interface],
            capabilities=AgentCapabilities(streaming=True),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="shout", name="Shout", description="Shouts.", tags=["loud"])],
        )
        handler = DefaultRequestHandler(self.shouter, InMemoryTaskStore(), card)
        routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
        app = Starlette(routes=[*routes, Route("/v1/traces", self.receive, methods=["POST"])])
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        self.serving = asyncio.create_task(self.server.serve([listener]))
        variables = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{url}/v1/traces"}
        variables["OTEL_BSP_SCHEDULE_DELAY"] = "50"
        self.served = self.enterContext(serve(TEAM.replace("URL", url), **variables))

    async def asyncTearDown(self) -> None:
        await asyncio.to_thread(self.provider.shutdown)
        self.server.should_exit = True
        await self.serving

    async def receive(self, request: Request) -> Response:
        for resource in ExportTraceServiceRequest.FromString(await request.body()).resource_spans:
            self.spans |= {it.span_id: it for scope in resource.scope_spans for it in scope.spans}
        return Response(media_type="application/x-protobuf")

    async def lineage(self, name: str, root: str) -> list[Span]:
        """The span with this name and those above it, once all up to `root` have arrived."""
        async with asyncio.timeout(30):
            while True:
                await asyncio.to_thread(self.provider.force_flush)
                chain = [span for span in self.spans.values() if span.name == name]
                while chain and chain[-1].parent_span_id in self.spans:
                    chain.append(self.spans[chain[-1].parent_span_id])
                if chain and chain[-1].name == root:
                    return chain
                await asyncio.sleep(0.05)

    async def test_the_client_the_team_and_the_agent_are_one_trace(self) -> None:
        with self.provider.get_tracer("client").start_as_current_span("ask"):
            async with connect(self.served.url, TOKEN, streaming=False) as client:
                [answer] = await send(client, words("hello"))
        self.assertIn("HELLO", get_artifact_text(answer.task.artifacts[0]))
        own = answer.task.metadata["remuda"]
        self.assertEqual((own["usage"]["usd"], own["label"]["trust"]), (0.02, "untrusted"))
        chain = await self.lineage("shout", "ask")
        names = [span.name for span in chain]
        self.assertLess(names.index("invoke_agent shouter"), names.index("invoke_agent lead"))
        self.assertEqual({span.trace_id for span in self.spans.values()}, {chain[0].trace_id})

    async def test_a_cancel_goes_from_the_client_through_the_team_to_the_agent(self) -> None:
        async with connect(self.served.url, TOKEN) as client, asyncio.timeout(30):
            events = client.send_message(words("forever"))
            task = (await anext(events)).task.id
            await self.shouter.began.wait()
            await client.cancel_task(CancelTaskRequest(id=task))
            last = [event async for event in events][-1]
            self.assertEqual(last.status_update.status.state, TaskState.TASK_STATE_CANCELED)
            stored = await client.get_task(GetTaskRequest(id=task))
            self.assertEqual(stored.status.state, TaskState.TASK_STATE_CANCELED)
            await self.shouter.cancelled.wait()
