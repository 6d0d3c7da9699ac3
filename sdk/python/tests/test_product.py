"""The package against the real binary, over TLS."""

import asyncio
import json
import secrets

import httpx
import pytest
from conftest import post_async, post_sync
from world import usd

import sayso

# These tests are slow, and the wait is the same whichever library sends the request.
each_runtime = pytest.mark.parametrize("post", [post_sync, post_async])


def booking():
    # The server remembers a denied request.
    return {"restaurant": f"Café {secrets.token_hex(4)}", "guests": 4, "time": "Friday 19:30"}


def book(post, demo, auth, body=None):
    return post(f"{demo.shop}/reservations", auth, demo.tls, json=body or booking())


def order(post, demo, auth, sku="mouse"):
    return post(f"{demo.shop}/orders", auth, demo.tls, json={"sku": sku, "quantity": 1})


def budget(demo, dollars):
    return {
        "type": "transaction_authority",
        "domain": "ecommerce",
        "locations": [demo.shop],
        "boundary": {"total_amount_limit": usd(dollars)},
    }


def keyed_client(demo, directory):
    key, jwks = sayso.Key.generate(), directory / "jwks.json"
    jwks.write_text(json.dumps({"keys": [key.public_jwk()]}))
    options = ["--jwks", jwks, "--redirect-uri", "http://127.0.0.1/callback"]
    return demo.add_client("Keyed", *options), key


@pytest.mark.parametrize("channel", ["sse", "websocket", "poll"])
@each_runtime
def test_a_step_is_approved_on_each_channel(demo, post, channel, caplog):
    caplog.set_level("INFO", "httpx")
    body = booking()
    response = book(post, demo, demo.agent(channels=[channel]), body)
    assert (response.status_code, response.json()["restaurant"]) == (201, body["restaurant"])
    assert caplog.text.count(f"POST {demo.issuer}/token") == (2 if channel == "poll" else 1)


@pytest.mark.parametrize("channel", ["sse", "websocket", "poll"])
@each_runtime
def test_an_approved_token_is_bound_to_the_key_on_each_channel(demo, post, channel):
    response = book(post, demo, demo.agent(dpop_key=sayso.Key.generate(), channels=[channel]))
    assert response.status_code == 201
    assert response.request.headers["authorization"].startswith("DPoP ")


def test_a_step_is_approved_through_each_library(demo, post):
    assert book(post, demo, demo.agent(dpop_key=sayso.Key.generate())).status_code == 201


def test_a_bound_work_and_its_task_are_useless_without_the_key(demo, post):
    client, key = demo.add_client("Bound", "--require-dpop"), sayso.Key.generate()
    with pytest.raises(sayso.Refused, match="DPoP"):
        demo.agent(client).start_work(budget(demo, 100))
    work = demo.agent(client, dpop_key=key).start_work(budget(demo, 100))
    later = demo.agent(client, dpop_key=sayso.Key(key.private_pem()))
    task = later.restore_work(work.save()).task({"boundary": {"total_amount_limit": usd(60)}})
    response = order(post, demo, task)
    assert response.status_code == 201

    token = response.request.headers["authorization"].removeprefix("DPoP ")
    as_bearer, body = {"authorization": f"Bearer {token}"}, {"sku": "mouse", "quantity": 1}
    assert post(response.url, None, demo.tls, headers=as_bearer, json=body).status_code == 401


def test_a_denied_step_is_not_carried_out(demo, post):
    agent = demo.agent(on_waiting=lambda waiting: demo.decide(waiting.url, "deny"))
    body = booking()
    with pytest.raises(sayso.Denied):
        book(post, demo, agent, body)
    listed = httpx.get(f"{demo.shop}/reservations", auth=agent, verify=demo.tls, trust_env=False)
    assert listed.status_code == 200
    assert body["restaurant"] not in listed.text


@each_runtime
def test_an_undecided_step_expires(demo, post):
    with pytest.raises(sayso.Expired):
        book(post, demo, demo.agent(on_waiting=None, approval_timeout=5))


def test_a_wrong_secret_and_an_unknown_ca_are_named(demo):
    with pytest.raises(sayso.Refused, match="invalid_client"):
        book(post_sync, demo, demo.agent(client_secret="wrong"))
    with pytest.raises(sayso.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        book(post_sync, demo, demo.agent(tls=None))


def test_a_work_is_started_narrowed_spent_and_completed(demo, post):
    work = demo.agent().start_work(budget(demo, 1000))
    task = work.task({"boundary": {"total_amount_limit": usd(30)}})
    bought = order(post, demo, task)
    assert (task.id, bought.status_code) == (work.id, 201)
    assert sayso.remaining(bought) == {"total_amount_limit": usd(5)}
    with pytest.raises(sayso.OutOfBounds) as raised:
        order(post, demo, task)
    assert raised.value.remaining == {"total_amount_limit": usd(5)}
    with pytest.raises(sayso.Refused, match="total_amount_limit"):
        task.task({"boundary": {"total_amount_limit": usd(31)}})
    assert order(post, demo, work, "laptop").status_code == 201

    work.complete()
    work.complete()
    for ended in (work, task):
        with pytest.raises(sayso.Ended, match="completed"):
            order(post, demo, ended)


def test_a_task_is_handed_to_a_delegate_without_blocking(demo):
    courier = demo.add_client("Courier")
    demo.command("client", "delegate", demo.client["client_id"], courier["client_id"])

    async def job():
        work = await demo.agent().start_work_async(budget(demo, 100))
        task = await work.task_async({"boundary": {"total_amount_limit": usd(30)}})
        accepted = await demo.agent(courier).accept_async(await task.hand_over_async())
        first = order(post_sync, demo, accepted)
        await work.complete_async()
        return first, accepted

    first, accepted = asyncio.run(job())
    assert (first.status_code, accepted.bounds["boundary"]["total_amount_limit"]) == (201, usd(30))
    with pytest.raises(sayso.Ended):
        accepted.hand_over()


def test_a_ceiling_lets_the_agent_ask_for_what_the_api_needs(demo, post):
    assert order(post, demo, demo.agent(ceilings=[budget(demo, 25)])).status_code == 201
    with pytest.raises(sayso.OutOfBounds, match="does not fit the agent's ceiling"):
        order(post, demo, demo.agent(ceilings=[budget(demo, 24.99)]))


def test_a_work_and_its_step_go_on_from_saved_text_alone(demo, post):
    def new_agent():
        return demo.agent(wait=False, on_waiting=None)

    def approved(attempt):
        with pytest.raises(sayso.ApprovalPending) as raised:
            attempt()
        demo.decide(raised.value.url)
        return raised.value.saved

    bounds = budget(demo, 1000)
    saved = approved(lambda: new_agent().start_work(bounds))
    work = new_agent().restore_work(new_agent().start_work(bounds, resuming=saved).save())
    with pytest.raises(sayso.AlreadyCollected):
        new_agent().start_work(bounds, resuming=saved)
    spent = saved
    saved = approved(lambda: new_agent().start_work(bounds))
    with pytest.raises(sayso.AlreadyCollected):
        new_agent().start_work(bounds, resuming=spent)
    new_agent().start_work(bounds, resuming=saved).complete()
    saved = approved(lambda: order(post, demo, work, "laptop"))
    work = new_agent().restore_work(work.save())
    assert order(post, demo, work.resuming(saved), "laptop").status_code == 201
    with pytest.raises(sayso.AlreadyCollected):
        order(post, demo, work.resuming(saved), "laptop")
    with pytest.raises(sayso.OutOfBounds) as raised:
        order(post, demo, work, "laptop")
    assert raised.value.remaining == {"total_amount_limit": usd(101)}


def test_an_agent_with_a_key_acts_for_the_person_who_logged_in(demo, post, tmp_path):
    client, key = keyed_client(demo, tmp_path)
    saved = {}
    agent = demo.agent(client, private_key=key, dpop_key=key, on_refresh=saved.__setitem__)
    login = agent.login(demo.shop, "http://127.0.0.1/callback")
    callback = demo.decide(login.url).headers["location"]
    with pytest.raises(sayso.Untrusted, match="state"):
        login.finish(callback + "&state=other")
    login.finish(callback)

    later = demo.agent(client, private_key=key)
    later.restore_login(demo.shop, saved[demo.shop])
    assert book(post, demo, later).status_code == 201
    with pytest.raises(sayso.InvalidInput, match="acts for a person"):
        later.start_work(budget(demo, 50))
    work = later.start_work(budget(demo, 50), sub=demo.user["sub"])
    assert order(post, demo, work).status_code == 201

    later.restore_login(demo.shop, "no-such-token")
    with pytest.raises(sayso.LoginRequired):
        book(post, demo, later)


@each_runtime
def test_a_plan_covers_its_calls_and_no_other(demo, post):
    asked, body = [], booking()

    def approve(waiting):
        asked.append(waiting.url)
        demo.decide(waiting.url)

    agent = demo.agent(demo.add_client("Planner"), on_waiting=approve)
    where = {"body.restaurant": {"one_of": [body["restaurant"]]}}
    plan = {"calls": [{"call": "POST /reservations", "times": 3, "where": where}]}
    if post is post_sync:
        work = agent.start_plan(demo.shop, plan)
    else:
        work = asyncio.run(agent.start_plan_async(demo.shop, plan))
    assert [book(post, demo, auth, body).status_code for auth in (work, agent)] == [201, 201]
    assert len(asked) == 1
    book(post, demo, agent)
    assert len(asked) == 2
