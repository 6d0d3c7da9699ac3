"""Runs a Python recipe with a scripted model.

Each time the framework asks the model, that prints the last tool result as a line of JSON, and reads
a line with the item to order next. At the end of its input, it answers in words.
"""

import ast
import asyncio
import json
import sys
from uuid import uuid4


def next_arguments(seen):
    print(json.dumps(seen), flush=True)
    line = sys.stdin.readline()
    return line and {"item": json.loads(line)}


def openai_model():
    from agents.testing import (
        ModelStep,
        ScriptedModel,
        assistant_message,
        function_call,
    )

    async def respond(call):
        seen = call.input[-1].get("output")
        if arguments := await asyncio.to_thread(next_arguments, seen):
            return [function_call("order", arguments, call_id=uuid4().hex)]
        return [assistant_message("Done")]

    return ScriptedModel([ModelStep(responder=respond)] * 10)


def langchain_model():
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            arguments = next_arguments(messages[-1].content)
            call = {"name": "order", "args": arguments, "id": uuid4().hex}
            message = (
                AIMessage("", tool_calls=[call]) if arguments else AIMessage("Done")
            )
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Model()


def pydantic_model():
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def respond(messages, _):
        arguments = next_arguments(messages[-1].parts[-1].content)
        part = ToolCallPart("order", arguments) if arguments else TextPart("Done")
        return ModelResponse([part])

    return FunctionModel(respond)


MODELS = {
    "openai": openai_model,
    "langchain": langchain_model,
    "pydantic": pydantic_model,
}

kind, recipe, given = sys.argv[1:]
code = compile(recipe, "recipe", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
asyncio.run(eval(code, {**json.loads(given), "model": MODELS[kind]()}))
