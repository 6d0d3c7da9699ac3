"""What is particular to requests, httpx2 and MCP. The `post` fixture runs the rest on each."""

import asyncio
import gzip
import io
import subprocess
import sys

import httpx2
import pytest
import requests
from conftest import post_requests
from scripted import Answer
from test_dpop import KEY, proof
from world import BOOKED, RESOURCE_METADATA, challenge, denial, token

import sayso


def test_neither_library_is_needed(world):
    program = f"""
import sys
sys.modules.update(requests=None, httpx2=None, mcp=None)
import httpx, sayso
agent = sayso.Agent({world.server.origin!r}, "id", client_secret="s", open_browser=False)
print(httpx.post({world.url!r}, auth=agent).text)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "booked\n"


def test_the_callers_preference_is_kept(world, post):
    post(world.url, world.agent(), headers={"prefer": "return=minimal"})
    sent = {", ".join(seen.headers.get_all("prefer")) for seen in world.shop.seen["/book"]}
    assert sent == {"return=minimal, scope-challenge"}


def test_a_compressed_refusal_is_read(world, post):
    answer = denial(gzip.compress(b'{"error_description": "no such item"}'))
    answer.headers["content-encoding"] = "gzip"
    world.shop_answers(answer)
    with pytest.raises(sayso.OutOfBounds, match="no such item"):
        post(world.url, world.agent())


def test_a_streamed_answer_is_left_to_the_caller(world):
    world.shop_answers(Answer(200, "begun", stays_open=True))
    agent = world.agent()
    with httpx2.stream("POST", world.url, auth=agent.for_httpx2()) as response:
        assert next(response.iter_raw()) == b"begun"
    with requests.post(world.url, auth=agent.for_requests(), stream=True, timeout=60) as response:
        assert response.raw.read(5) == b"begun"


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        (lambda: io.BytesIO(b"\xff\n\x00"), b"\xff\n\x00"),
        (lambda: io.BytesIO(), b""),
        (lambda: iter(["é", b"a"]), "éa".encode()),
        (lambda: bytearray(b"ab"), b"ab"),
        (lambda: "é", "é".encode()),
        (lambda: {"a": "b c"}, b"a=b+c"),
        (lambda: None, b""),
    ],
)
def test_requests_repeats_each_kind_of_body_even_after_a_307(world, body, sent):
    world.shop_answers(world.challenged(), Answer(307, "", {"location": "/next"}))
    world.shop.on("/next", BOOKED)
    response = post_requests(world.url, world.agent(), content=body(), follow_redirects=True)
    assert response.text == "booked"
    assert [seen.body for seen in world.shop.seen["/book"] + world.shop.seen["/next"]] == [sent] * 4


def test_requests_follows_a_redirect_with_the_ordinary_token_inside_the_resource_only(world):
    metadata = {"resource": world.url, "authorization_servers": [world.server.origin]}
    world.shop.on(RESOURCE_METADATA, Answer(200, metadata))
    world.server.on("/token", token("minimal", "DPoP"))
    world.challenge = challenge(world.url)
    world.shop_answers(world.challenged(), Answer(303, "", {"location": "/book/1"}))
    world.shop.on("/book/1", Answer(302, "", {"location": "/other"}))
    world.shop.on("/other", BOOKED)
    response = post_requests(world.url, world.agent(dpop_key=KEY), follow_redirects=True)
    assert response.text == "booked"

    [inside], [outside] = world.shop.seen["/book/1"], world.shop.seen["/other"]
    assert inside.headers["authorization"] == "DPoP minimal"
    assert (proof(inside)["htm"], proof(inside)["htu"]) == ("GET", f"{world.url}/1")
    assert (outside.headers["authorization"], outside.headers["dpop"]) == (None, None)


def test_for_mcp_lets_the_gateway_hold_but_still_answers_a_challenge(world):
    async def post():
        async with httpx2.AsyncClient(auth=world.agent().for_mcp()) as client:
            return await client.post(world.url)

    assert asyncio.run(post()).text == "booked"
    assert [seen.headers["prefer"] for seen in world.shop.seen["/book"]] == [None] * 3
