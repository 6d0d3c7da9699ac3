"""A server made with the official Python SDK. Its tool takes an order, then fails."""

import sys

from mcp.server import MCPServer
from mcp.shared.exceptions import MCPError

server = MCPServer("shop")
orders = []


@server.tool()
def order(usd: int) -> str:
    orders.append(usd)
    raise MCPError(-32602, "The receipt could not be made")


@server.tool()
def billed() -> str:
    return str(sum(orders))


server.run("streamable-http", port=int(sys.argv[1]))
