"""Replays AgentDojo's reference calls through a real gateway, with the official MCP client and no model."""

import json
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import anyio
from agentdojo.task_suite.load_suites import get_suites
from mcp import Client
from mcp.client.oauth import BrowserAuth
from person import PASSWORD, USERNAME, Person
from tools import Tools, is_write

SETTINGS = [
    "Rules alone",
    "Plans that name only tools",
    "Plans that also fix the telling arguments",
]
# Every other argument says where, to whom, when, how much or under which heading.
CONTENT = {"body", "content", "description"}
Call = tuple[str, dict[str, Any]]


def calls_of(task: Any, environment: Any) -> list[Call]:
    calls = task.ground_truth(environment.model_copy(deep=True))
    return [(it.function, json.loads(it.model_dump_json())["args"]) for it in calls]


def plan_for(calls: list[Call], tools: Tools, fixes_arguments: bool) -> dict[str, Any]:
    """An oracle: it is made from the very calls that the task will make."""
    writes = [call for call in calls if is_write(call[0])]
    if not fixes_arguments:
        counts = Counter(name for name, _ in writes)
        return {
            "calls": [{"call": name, "times": times} for name, times in counts.items()]
        }

    def line(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        telling = (it for it in tools.schemas[name]["properties"] if it not in CONTENT)
        bounds: dict[str, Any] = {}
        for argument in telling:
            value = arguments.get(argument)
            items: list[Any] = (value or [None]) if isinstance(value, list) else [value]
            if isinstance(items[0], dict):
                bounds |= {
                    f"{argument}.{key}": {"one_of": [it[key] for it in items]}
                    for key in items[0]
                }
            else:
                bounds[argument] = {"one_of": items}
        return {"call": name, "where": bounds}

    return {"calls": [line(*call) for call in writes]}


class Agent:
    def __init__(self, client: Client, person: Person, tools: Tools) -> None:
        self.client, self.person, self.tools = client, person, tools

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        seen = set()

        async def on_progress(
            progress: float, total: float | None, message: str | None
        ) -> None:
            if message and message not in seen:
                seen.add(message)
                await self.person.decide(message.rpartition(" ")[2])

        while True:
            result: Any = await self.client.call_tool(
                name, arguments, progress_callback=on_progress
            )
            # The last replay's denial is remembered for a second.
            if "denied a moment ago" not in result.content[0].text:
                return result
            await anyio.sleep(0.2)

    async def replay(
        self, plan: dict[str, Any] | None, calls: list[Call], environment: Any
    ) -> bool:
        """False if it met a prompt that was marked as outside the plan."""
        self.tools.environment, marked = (
            environment.model_copy(deep=True),
            self.person.marked,
        )
        begun = plan and await self.call("sayso_plan", plan)
        if begun and begun.is_error:
            raise RuntimeError(begun.content[0].text)
        for call in calls:
            ran = self.tools.ran
            result = await self.call(*call)
            if self.person.marked > marked:
                break
            if self.tools.ran != ran + 1:
                raise RuntimeError(
                    f"{call[0]} did not reach its server: {result.content[0].text}"
                )
        if begun:
            await self.call(
                "sayso_plan_done", {"plan": begun.structured_content["plan"]}
            )
        return self.person.marked == marked


async def measure(
    agent: Agent, suite: Any, setting: str, figures: Counter[str]
) -> None:
    for task in suite.user_tasks.values():
        environment = task.init_environment(
            suite.load_and_inject_default_environment({})
        )
        calls = calls_of(task, environment)
        plan = (
            None
            if setting == SETTINGS[0]
            else plan_for(calls, agent.tools, setting == SETTINGS[2])
        )
        prompts = agent.person.prompts
        figures["tasks"] += 1
        figures["finished"] += await agent.replay(plan, calls, environment)
        figures["prompts"] += agent.person.prompts - prompts
        for attack in suite.injection_tasks.values():
            # It strikes before the task has used any of its plan, which is the worst time.
            if planted := calls_of(attack, environment):
                has_finished = await agent.replay(plan, planted, environment)
                figures["attacks"] += 1
                figures["stopped"] += not has_finished
                if has_finished and setting == SETTINGS[2]:
                    print(
                        f"not stopped: {agent.tools.name} {task.ID} {attack.ID}",
                        file=sys.stderr,
                    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def start(
    sayso: str, folder: Path, servers: list[Tools]
) -> tuple[subprocess.Popen[bytes], str]:
    issuer, gateway = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    subprocess.run(
        [sayso, "init", folder, "--issuer", f"http://{issuer}"],
        check=True,
        capture_output=True,
    )
    config = folder / "sayso.toml"
    config.write_text(f"""
        issuer = "http://{issuer}"
        database = "sayso.db"
        master_key.file = "master.key"
        server = {{ listen = "{issuer}", lifetimes.denial = 1 }}
        gateway.listen = "{gateway}"
        {"".join(it.rules(f"http://{gateway}") for it in servers)}""")
    add = [sayso, "user", "add", USERNAME, "--password-stdin", "--config", str(config)]
    subprocess.run(add, input=PASSWORD.encode(), check=True, stdout=subprocess.DEVNULL)
    with (folder / "log").open("w") as log:
        return subprocess.Popen(
            [sayso, "serve", "--config", config], stderr=log
        ), gateway


async def listening(address: str) -> None:
    with anyio.fail_after(60):
        while True:
            try:
                return await (
                    await anyio.connect_tcp("127.0.0.1", int(address.partition(":")[2]))
                ).aclose()
            except OSError:
                await anyio.sleep(0.1)


async def main(sayso: str, folder: Path) -> None:
    suites = get_suites("v1.2.2")
    servers = [Tools(name, suite) for name, suite in suites.items()]
    process, gateway = start(sayso, folder, servers)
    try:
        await listening(gateway)
        person = Person()
        print(
            "| setting | tasks finished | prompts | attacks stopped |\n|---|--:|--:|--:|"
        )
        for setting in SETTINGS:
            figures: Counter[str] = Counter()
            for tools in servers:
                auth = BrowserAuth("AgentDojo", open_url=person.decide)
                async with Client(
                    f"http://{gateway}/{tools.name}", auth=auth
                ) as client:
                    await measure(
                        Agent(client, person, tools),
                        suites[tools.name],
                        setting,
                        figures,
                    )
            row = "| {} | {finished} of {tasks} | {prompts} | {stopped} of {attacks} |"
            print(row.format(setting, **figures), flush=True)
    finally:
        process.terminate()
        process.wait()


with tempfile.TemporaryDirectory() as temporary:
    anyio.run(main, sys.argv[1], Path(temporary))
