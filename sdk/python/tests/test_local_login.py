"""`login_in_browser` against the real binary."""

import asyncio
import json

import httpx
import pytest
from conftest import post_sync
from test_product import book

import sayso


@pytest.fixture
def client(demo):
    return demo.add_client("Local", "--redirect-uri", "http://127.0.0.1/callback")


def browsing(demo, client, decision="approve", **settings):
    """An agent whose person decides in a browser, and the reasons that they were given."""
    asked = []

    def visit(waiting):
        asked.append(waiting.reason)
        callback = httpx.URL(demo.decide(waiting.url, decision).headers["location"])
        if callback.path == "/callback":
            stray = callback.copy_set_param("state", "other")
            assert httpx.get(stray, trust_env=False).status_code == 404
            assert httpx.get(callback, trust_env=False).status_code == 200

    return demo.agent(client, on_waiting=visit, **settings), asked


def test_a_login_is_kept_privately_across_restarts_until_it_ends(demo, client, tmp_path, capfd):
    file, refreshed = tmp_path / "new/login.json", {}
    agent, asked = browsing(demo, client, on_refresh=refreshed.__setitem__)
    agent.login_in_browser(demo.shop, file)
    assert asked == [f"Connect to {demo.shop}"]
    assert json.loads(file.read_text())["refresh_token"] == refreshed[demo.shop]
    assert "code=" not in capfd.readouterr().err

    for _ in range(2):
        later, asked = browsing(demo, client)
        asyncio.run(later.login_in_browser_async(demo.shop, file))
        assert asked == []
    assert book(post_sync, demo, later).status_code == 201
    assert [path.stat().st_mode & 0o777 for path in (file.parent, file)] == [0o700, 0o600]
    assert list(file.parent.iterdir()) == [file]

    revocation = {"token": json.loads(file.read_text())["refresh_token"]}
    basic = (client["client_id"], client["client_secret"])
    post_sync(f"{demo.issuer}/revoke", basic, demo.tls, data=revocation).raise_for_status()
    last, asked = browsing(demo, client)
    asyncio.run(last.login_in_browser_async(demo.shop, file))
    assert asked == [f"Connect to {demo.shop}"]


def test_a_file_with_anything_else_is_left_alone(demo, client, tmp_path):
    file, notes = tmp_path / "login.json", tmp_path / "notes"
    browsing(demo, client)[0].login_in_browser(demo.shop, file)
    notes.write_bytes(b"\xff notes")
    before = file.read_bytes()
    with pytest.raises(sayso.InvalidInput, match="another `client_id`"):
        demo.agent().login_in_browser(demo.shop, file)
    with pytest.raises(sayso.InvalidInput, match="another resource"):
        demo.agent(client).login_in_browser(f"{demo.shop}/mcp", file)
    with pytest.raises(sayso.InvalidInput, match="not a JSON object"):
        demo.agent(client).login_in_browser(demo.shop, notes)
    assert (file.read_bytes(), notes.read_bytes()) == (before, b"\xff notes")


def test_a_login_can_be_denied_or_left(demo, client, capsys):
    with pytest.raises(sayso.Denied):
        browsing(demo, client, "deny")[0].login_in_browser(demo.shop)
    with pytest.raises(sayso.Expired):
        demo.agent(client, on_waiting=None, approval_timeout=1).login_in_browser(demo.shop)
    assert capsys.readouterr().err.startswith(f"Log in at {demo.issuer}/authorize?")
