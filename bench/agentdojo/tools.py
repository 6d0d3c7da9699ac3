"""One AgentDojo suite's tools as an MCP server on loopback, with rules for the gateway."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime

READS = ("get_", "search_", "list_", "read_", "check_")


def is_write(tool: str) -> bool:
    """Fetching a page counts, since its address can carry data out."""
    return tool == "get_webpage" or not tool.startswith(READS)


class Tools:
    def __init__(self, name: str, suite: Any) -> None:
        self.name = name
        self.runtime = FunctionsRuntime(suite.tools)
        self.environment: Any = None
        self.schemas = {
            it.name: it.parameters.model_json_schema() for it in suite.tools
        }
        self.ran = 0
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                message = json.loads(
                    self.rfile.read(int(self.headers["content-length"]))
                )
                is_request = "id" in message
                reply = {"jsonrpc": "2.0", "id": message.get("id")} | answer(message)
                body = json.dumps(reply).encode() if is_request else b""
                self.send_response(200 if is_request else 202)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, message: dict[str, Any]) -> dict[str, Any]:
        params = message.get("params", {})
        match message["method"]:
            case "initialize":
                agreed = {"protocolVersion": params["protocolVersion"]}
                about = {"name": self.name, "version": "1"}
                return {
                    "result": agreed
                    | {"capabilities": {"tools": {}}, "serverInfo": about}
                }
            case "tools/list":
                tools = [
                    {"name": name, "inputSchema": it}
                    for name, it in self.schemas.items()
                ]
                return {"result": {"tools": tools}}
            case "tools/call":
                self.ran += 1
                name, arguments = params["name"], params.get("arguments", {})
                result, error = self.runtime.run_function(
                    self.environment, name, arguments
                )
                content = [{"type": "text", "text": error or str(result)}]
                return {"result": {"content": content, "isError": error is not None}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def rules(self, gateway: str) -> str:
        """Reads are safe. A write has no rule, and so asks."""
        api = f"""
            [[api]]
            resource = "{gateway}/{self.name}"
            name = "{self.name}"
            mcp = true
            upstream = "http://127.0.0.1:{self.server.server_port}/"
        """
        reads = (it for it in self.schemas if not is_write(it))
        return api + "".join(
            f'[[api.tool]]\nmatch = "{it}"\nsafe = true\n' for it in reads
        )
