import asyncio
import json
import subprocess

import httpx
import httpx2
import pytest
import requests
import requests.adapters
from product import BUILT, serving
from scripted import Scripted
from world import World

import sayso

TLS = httpx.create_ssl_context()


@pytest.fixture
def world():
    with Scripted() as server, Scripted() as shop, Scripted() as stranger:
        yield World(server, shop, stranger)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("demo"), "--tls") as demo:
        yield demo


def post_sync(url, auth, tls=TLS, **request):
    with httpx.Client(auth=auth, verify=tls, trust_env=False, timeout=60) as client:
        return client.post(url, **request)


def post_async(url, auth, tls=TLS, **request):
    async def post():
        async with httpx.AsyncClient(auth=auth, verify=tls, trust_env=False, timeout=60) as client:
            return await client.post(url, **request)

    return asyncio.run(post())


def post_httpx2(url, auth, tls=TLS, **request):
    auth = auth and auth.for_httpx2()
    with httpx2.Client(auth=auth, verify=tls, trust_env=False, timeout=60) as client:
        return client.post(url, **request)


def post_httpx2_async(url, auth, tls=TLS, **request):
    auth = auth and auth.for_httpx2()

    async def post():
        async with httpx2.AsyncClient(auth=auth, verify=tls, trust_env=False, timeout=60) as client:
            return await client.post(url, **request)

    return asyncio.run(post())


def post_requests(url, auth, tls=TLS, content=None, follow_redirects=False, **request):
    adapter = requests.adapters.HTTPAdapter()
    adapter.init_poolmanager(1, 1, ssl_context=tls)
    with requests.Session() as session:
        session.mount("https://", adapter)
        session.auth, session.trust_env = auth and auth.for_requests(), False
        return session.post(url, content, allow_redirects=follow_redirects, timeout=60, **request)


@pytest.fixture(params=[post_sync, post_async, post_httpx2, post_httpx2_async, post_requests])
def post(request):
    return request.param


@pytest.fixture(params=["rust", "sync", "async"])
def book(request, world):
    """Sends one booking through a client. Gives what it told the person, and how it ended."""

    def by_rust(timeout=None, ceiling=None):
        command = [BUILT / "examples/request", "POST", world.url, '{"guests":2}']
        command += ["--issuer", world.server.origin, "--client-id", "concierge"]
        command += ["--client-secret", "hunter2"]
        command += ["--timeout", str(timeout)] if timeout else []
        command += ["--ceiling", json.dumps(ceiling)] if ceiling else []
        done = subprocess.run(command, capture_output=True, text=True, env={}, timeout=300)
        return done.stderr + done.stdout

    def by_python(timeout=None, ceiling=None):
        told = []
        post = post_sync if request.param == "sync" else post_async
        with world.agent(
            tls=TLS,
            approval_timeout=timeout,
            ceilings=[ceiling] if ceiling else [],
            on_waiting=lambda waiting: told.extend([waiting.reason, waiting.url]),
        ) as agent:
            try:
                told.append(post(world.url, agent, json={"guests": 2}).text)
            except sayso.Error as error:
                told.append(str(error))
        return "\n".join(told)

    return by_rust if request.param == "rust" else by_python
