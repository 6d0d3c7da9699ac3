"""The official Python MCP client, driven by lines of JSON on its standard streams."""

import json
import sys

import anyio
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.types import ElicitResult


def tell(**event):
    print(json.dumps(event), flush=True)


async def open_url(url):
    tell(open=url)


async def on_progress(_progress, _total, message):
    tell(progress=message)


async def agree(_context, _params):
    return ElicitResult(action="accept", content={"agreed": True})


async def main(url):
    auth = BrowserAuth("Python client", open_url=open_url)
    async with Client(url, auth=auth, elicitation_callback=agree) as client:
        listed = await client.list_tools()
        names = [tool.name for tool in listed.tools]
        tell(result={"version": client.protocol_version, "tools": names})
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            name, arguments = json.loads(line)
            result = await client.call_tool(
                name, arguments, progress_callback=on_progress
            )
            tell(result=result.model_dump(mode="json", by_alias=True))


anyio.run(main, sys.argv[1])
