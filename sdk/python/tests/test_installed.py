"""The package as users get it: in a new environment, outside the checkout."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from product import BUILT, ROOT, Demo, Person, serving

PACKAGE = ROOT / "sdk/python"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
APPROVAL_PAGE = re.compile(r"http://127\.0\.0\.1:\d+/approvals/[\w-]+")
CONSENT_PAGE = re.compile(r"http://127\.0\.0\.1:\d+/authorize\?\S+")
END = "-- end of block --"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_example_tool_books_across_processes(source, tmp_path):
    def run(*command, **options):
        return subprocess.check_output(command, cwd=tmp_path, text=True, **options)

    if source == "wheel":
        run(*PIP, "wheel", "--no-deps", PACKAGE)
        [requirement] = tmp_path.glob("sayso_agent-*-py3-none-any.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}#subdirectory=sdk/python"
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*PIP, "--python", python, "install", "--no-compile", requirement)
    assert list(tmp_path.glob("venv/lib/*/site-packages/sayso/py.typed"))
    shutil.copy(PACKAGE / "examples/booking_tool.py", tmp_path)

    with serving(tmp_path / "demo") as demo:
        environment = {
            "SAYSO_ISSUER": demo.issuer,
            "SAYSO_CLIENT_ID": demo.client["client_id"],
            "SAYSO_CLIENT_SECRET": demo.client["client_secret"],
            "SHOP_URL": demo.shop,
        }
        call = [python, "booking_tool.py", "Luigi's", "4", "Friday 19:30"]
        asking = run(*call, env=environment)
        assert "Book a table for “4”" in asking
        assert run(*call, env=environment) == asking
        demo.decide(APPROVAL_PAGE.search(asking)[0])
        assert run(*call, env=environment).startswith("The shop answered 201")


def test_the_agent_guide_works_word_for_word(tmp_path):
    follow("write-an-agent.md", tmp_path, lambda: Person(Demo(tmp_path / "demo").user))


def test_the_api_guide_works_word_for_word(tmp_path):
    alice = Person({"username": "alice", "password": "a long password"})
    follow("protect-an-api.md", tmp_path, lambda: alice)


def follow(page, tmp_path, person):
    """Saves each `python` block, runs each `sh` block, and expects each `text` block as output."""
    guide = (ROOT / "docs/start" / page).read_text()
    blocks = re.findall(r"(?:`(\w+\.py)`:\n\n)?^```(\w+)\n(.*?)^```$", guide, re.M | re.S)
    assert {kind for _, kind, _ in blocks} - {"python"} == {"sh", "text"}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "PYTHONPATH")
    } | {
        "PATH": f"{BUILT}{os.pathsep}{os.environ['PATH']}",
        "SAYSO_SOURCE": str(ROOT),
        "PYTHONUNBUFFERED": "1",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        ["bash", "-eu"],
        cwd=tmp_path,
        env=environment,
        start_new_session=True,
        stderr=subprocess.STDOUT,
        **pipes,
    ) as shell:

        def stop():
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)

        # If a command fails, the demo would hold the shell's output open.
        threading.Thread(target=lambda: (shell.wait(), stop()), daemon=True).start()
        try:
            for name, kind, text in blocks:
                if kind == "python":
                    (tmp_path / name).write_text(text)
                elif kind == "sh":
                    output = run_block(shell, text, person)
                else:
                    assert re.fullmatch(re.escape(text).replace("…", ".*"), output), output
        finally:
            stop()


def run_block(shell, commands, person):
    """Meanwhile the person approves each page that is printed."""
    shell.stdin.write(f"{commands}echo {END}\n")
    output = ""
    for line in shell.stdout:
        if line == f"{END}\n":
            return output
        output += line
        if page := APPROVAL_PAGE.search(line):
            person().decide(page[0])
        elif page := CONSENT_PAGE.search(line):
            person().connect(page[0])
    pytest.fail(f"these commands failed:\n{commands}\n{output}")
