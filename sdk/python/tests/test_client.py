"""What is particular to the Python client, against scripted servers."""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx
import pytest
from conftest import post_httpx2, post_requests, post_sync
from scripted import Answer, events, until
from world import BOOKED, RESOURCE_METADATA, TOKEN_EVENT, UNDECIDED, denial, needs, token, usd

import sayso


@pytest.mark.parametrize("post", [post_sync, post_httpx2, post_requests])
def test_a_streamed_body_is_repeated_and_the_callers_credentials_are_dropped(world, post):
    headers = {"authorization": "Basic mine", "content-length": "7"}
    response = post(world.url, world.agent(), content=iter([b"a ", b"table"]), headers=headers)
    assert response.text == "booked"
    assert [seen.body for seen in world.shop.seen["/book"]] == [b"a table"] * 3
    assert world.shop.tokens("/book")[0] is None


def test_a_challenge_from_behind_a_followed_redirect_is_only_a_response(world, post):
    world.shop_answers(Answer(303, "", {"location": f"{world.stranger.origin}/next"}))
    world.stranger.on("/next", world.challenged())
    assert post(world.url, world.agent(), follow_redirects=True).status_code == 403
    assert (world.stranger.tokens("/next"), world.server.count("/ask")) == ([None], 0)


@pytest.mark.parametrize("path", ["/booking", "/book/%2e%2e/other"])
def test_a_token_goes_only_to_urls_that_its_resource_covers(world, post, path):
    metadata = {"resource": world.url, "authorization_servers": [world.server.origin]}
    world.shop.on(RESOURCE_METADATA, Answer(200, metadata))
    world.shop_answers(BOOKED)
    post(world.url, agent := world.agent())
    post(world.shop.origin + path, agent)
    # requests resolves the dots itself.
    outside = world.shop.tokens(path) + world.shop.tokens("/other")
    assert (world.shop.tokens("/book")[-1], outside) == ("Bearer minimal", [None])


def test_plain_http_is_refused_when_the_issuer_has_tls(world, post):
    agent = sayso.Agent(world.server.origin.replace("http", "https"), "id", client_secret="s")
    with pytest.raises(sayso.Untrusted, match="is not https"):
        post(world.url, agent)
    assert world.shop.seen == {}


def test_its_own_requests_have_a_user_agent_and_reach_loopback_directly(world, post, monkeypatch):
    monkeypatch.setenv("http_proxy", world.stranger.origin)
    assert post(world.url, world.agent()).text == "booked"
    sent = [world.server.seen[path][0] for path in ["/token", "/ask", "/sse", "/ws", "/poll"]]
    assert {seen.headers["user-agent"] for seen in sent} == {"sayso-python"}
    assert world.stranger.seen == {}


def test_secrets_stay_out_of_errors_and_logs(world, post, caplog):
    caplog.set_level(logging.DEBUG)
    quoted = {"error": "invalid_grant", "error_description": "hunter2\nand the-request-code"}
    world.server.on("/sse", Answer(400, quoted))
    with pytest.raises(sayso.Refused, match=r"invalid_grant: \[hidden\] and \[hidden\]$"):
        post(world.url, world.agent())
    assert "/ask" in caplog.text
    assert "the-request-code" not in caplog.text


def test_no_more_than_the_limit_is_read(world, post):
    world.server.on("/sse", events(":" + "x" * 300_000 + "\n\n" + TOKEN_EVENT))
    world.server.on("/poll", token("x" * 300_000))
    with pytest.raises(sayso.ProtocolError, match="over 262144 bytes"):
        post(world.url, world.agent())


def test_a_denial_says_what_is_left_and_survives_pickling(world, post):
    answer = needs(world.bounds(1))
    header = answer.headers["www-authenticate"]
    answer.headers["www-authenticate"] = header.replace('n="', "n=")[:-1] + '== , realm="shop"'
    left = {"total_amount_limit": usd(76)}
    answer.body = {
        "error_description": "76 USD\nis left",
        "sayso_remaining": left,
        "sayso_budget_uri": "https://auth.example/budget",
    }
    world.shop_answers(answer)
    with pytest.raises(sayso.OutOfBounds) as raised:
        post(world.url, world.agent())
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.remaining, copy.suggested) == (left, [world.bounds(1)])
    assert str(copy) == str(raised.value)
    assert "(76 USD is left)" in str(copy)
    assert str(copy).endswith("renew a budget at https://auth.example/budget")


def test_a_denial_without_guidance_gets_no_advice_but_the_apis_own(world, post):
    answer = needs(world.bounds(1))
    answer.headers["www-authenticate"] = 'Bearer error="insufficient_authorization"'
    answer.body = {"error_description": "no such item; correct it"}
    world.shop_answers(answer)
    with pytest.raises(sayso.OutOfBounds) as raised:
        post(world.url, world.agent())
    assert str(raised.value) == "the request was not carried out: no such item; correct it"


def test_a_reference_gets_one_kept_work_then_one_new_one_then_nothing(world, post):
    agent = world.agent(ceilings=[world.bounds(500)])
    world.server.on("/token", *map(world.granted, ["work", "first", "second", "third"]))
    work, denied = agent.start_work(world.bounds(1)), needs(world.bounds(10), reference="r")

    def tokens_sent(*answers):
        world.shop.seen.clear()
        world.shop.on("/book", *answers)
        try:
            ending = post(world.url, work).text
        except sayso.Error as error:
            ending = type(error).__name__
        return " ".join([*world.shop.tokens("/book"), ending]).replace("Bearer ", "")

    assert tokens_sent(denied, BOOKED) == "work first booked"
    assert tokens_sent(denied, BOOKED) == "work first booked"
    assert tokens_sent(denied) == "work first second OutOfBounds"
    assert tokens_sent(denied, denial({"sayso_ended": "withdrawn"})) == "work second Ended"
    assert tokens_sent(denied, BOOKED) == "work third booked"


@pytest.mark.parametrize(
    ("outer", "inner", "fits"),
    [
        (20, 20, True),
        (20, 21, False),
        (20, True, False),
        (20, "1", False),
        (True, False, True),
        (False, True, False),
        ({"value": 120, "period": "hour"}, {"value": 2, "period": "minute"}, True),
        ({"value": 120, "period": "hour"}, {"value": 3, "period": "minute"}, False),
        ({"value": 120, "period": "hour"}, {"value": 120, "period": "day"}, True),
        ({"value": 120, "period": "hour"}, {"value": 1}, False),
        (["/team"], "/team", False),
    ],
)
def test_a_field_of_any_type_is_held_to_the_ceiling_by_its_shape(world, outer, inner, fits):
    world.shop_answers(needs({"type": "other", "boundary": {"field": inner}}))
    world.server.on("/token", token("minimal"), world.granted("more"))
    agent = world.agent(ceilings=[{"type": "other", "boundary": {"field": outer}}])
    with pytest.raises(sayso.OutOfBounds):
        post_sync(world.url, agent)
    assert len(world.works_asked_for()) == fits


def test_back_off_has_jitter(world, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    world.server.on("/poll", *[Answer(500)] * 5, token("approved"))
    assert post_sync(world.url, world.agent()).text == "booked"
    growth = {round(later / earlier, 6) for earlier, later in pairwise(pauses)}
    assert len(growth) > 1
    assert min(growth) >= 2


def test_threads_share_one_refresh(world):
    world.shop.on("/book", BOOKED)
    (agent := world.agent()).restore_login(world.shop.origin, "refresh-0")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: post_sync(world.url, agent).text, range(8))) == {"booked"}
    assert world.server.count("/token") == 1


def test_a_cancelled_request_does_not_lose_a_rotated_refresh_token(world):
    rotated, saved = token("alices", refresh_token="refresh-1"), []
    rotated.gate = threading.Event()
    world.server.on("/token", rotated)
    agent = world.agent(on_refresh=lambda *pair: saved.append(pair))
    agent.restore_login(world.shop.origin, "refresh-0")

    async def cancel():
        async with httpx.AsyncClient(auth=agent, trust_env=False) as client:
            sending = asyncio.create_task(client.post(world.url))
            await asyncio.to_thread(until, lambda: world.server.count("/token"))
            sending.cancel()
            await asyncio.wait([sending])
            rotated.gate.set()

    asyncio.run(cancel())
    until(lambda: saved)
    assert saved == [(world.shop.origin, "refresh-1")]


def test_a_saved_approval_keeps_its_pace_and_serves_only_its_own_request(world, post):
    world.server.on("/poll", Answer(202, {}, {"retry-after": "100"}))
    with pytest.raises(sayso.ApprovalPending) as raised:
        post(world.url, world.agent(wait=False), content="two")
    saved = raised.value.saved
    assert "the-request-code" not in str(raised.value)

    with pytest.raises(sayso.ApprovalPending):
        post(world.url, world.agent(wait=False).resuming(saved), content="two")
    with pytest.raises(sayso.InvalidInput, match="another method, URL or body"):
        post(world.url, world.agent().resuming(saved), content="nine")
    with pytest.raises(sayso.InvalidInput, match="another `dpop_key`"):
        world.agent(dpop_key=sayso.Key.generate()).resuming(saved)
    with pytest.raises(sayso.InvalidInput, match="not a JSON object"):
        world.agent().resuming(saved[:-1])
    assert [world.server.count(path) for path in ("/sse", "/poll", "/token")] == [0, 1, 1]


def test_remediation_stays_at_one_across_processes(world, post):
    world.shop_answers(needs(world.bounds(10)), world.challenged(), needs(world.bounds(20)))
    asking = world.undecided("interaction_required")
    world.server.on("/token", token("minimal"), asking, world.granted("more"), token("approved"))
    world.server.on("/poll", UNDECIDED)
    settings = {"wait": False, "ceilings": [world.bounds(500)]}
    auth = world.agent(**settings)
    for reason in ("Start a work", "Book a table"):
        with pytest.raises(sayso.ApprovalPending, match=reason) as raised:
            post(world.url, auth)
        auth = world.agent(**settings).resuming(raised.value.saved)
    assert world.server.count("/complete") == 0

    with pytest.raises(sayso.OutOfBounds):
        post(world.url, auth)
    assert world.shop.tokens("/book")[2:] == ["Bearer more", "Bearer approved"]
    assert world.server.seen["/complete"][0].form["token"] == "refresh-more"


@pytest.mark.parametrize(("browser", "opens"), [("firefox", True), ("lynx", False), (None, False)])
def test_the_approval_page_opens_in_a_graphical_browser(world, tmp_path, browser, opens):
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "PATH": str(tmp_path)}
    if browser:
        (tmp_path / browser).write_text('#!/bin/sh\necho "$1"\n')
        (tmp_path / browser).chmod(0o700)
        environment["BROWSER"] = str(tmp_path / browser)
    program = f"""
import httpx, sayso
hook = lambda waiting: print(waiting.browser_opened)
agent = sayso.Agent({world.server.origin!r}, "id", client_secret="s", on_waiting=hook)
httpx.post({world.url!r}, auth=agent)
"""
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output == (f"{world.server.origin}/approve\nTrue\n" if opens else "False\n")
    assert world.server.count("/approve") == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"client_secret": None}, "give either"),
        ({"client_secret": None, "private_key": "-----BEGIN"}, "sayso.Key"),
        ({"approval_timeout": 0.5}, "whole number"),
        ({"channels": "sse"}, "`channels`"),
        ({"ceilings": [{"type": "t"}]}, "`boundary`"),
        ({"ceilings": [{"type": "t", "boundary": {"n": float("nan")}}]}, "as JSON"),
    ],
)
def test_a_bad_setting_is_named(world, settings, cause):
    with pytest.raises(sayso.InvalidInput, match=cause):
        world.agent(**settings)
