"""The real `sayso demo --serve`, and a person who uses its pages."""

import json
import os
import random
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from html.parser import HTMLParser
from pathlib import Path

import httpx
from scripted import until

import sayso

ROOT = Path(__file__).resolve().parents[3]
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


def free_ports():
    """The first of three in a row, below the range that the system gives to clients."""
    while True:
        first = random.randrange(20000, 30000)
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + 3):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


@contextmanager
def serving(directory, *options):
    command = [BUILT / "sayso", "demo", "--serve", "--dir", directory, "--port", str(free_ports())]
    with subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL) as process:
        try:
            until(lambda: (directory / "demo.json").exists() or process.poll() is not None)
            yield Demo(directory)
        finally:
            process.terminate()


class Demo:
    def __init__(self, directory):
        described = json.loads((directory / "demo.json").read_text())
        self.issuer, self.shop = described["issuer"], described["resource"]
        self.user, self.client = described["users"][0], described["agents"][0]
        self.config = described["config"]
        self.tls = httpx.create_ssl_context()
        if described["ca"]:
            self.tls.load_verify_locations(described["ca"])
        self.decide = Person(self.user, self.tls).decide

    def agent(self, client=None, **settings):
        """Unless the settings say otherwise, the person approves whatever it asks."""
        client = client or self.client
        settings = {
            "client_secret": client["client_secret"],
            "tls": self.tls,
            "open_browser": False,
            "on_waiting": lambda waiting: self.decide(waiting.url),
            **settings,
        }
        return sayso.Agent(self.issuer, client["client_id"], **settings)

    def command(self, *arguments):
        command = [BUILT / "sayso", *arguments, "--config", self.config]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def add_client(self, name, *options):
        owner = ["--owner", self.user["username"]]
        return json.loads(self.command("client", "add", name, "--json", *owner, *options))


class Person:
    def __init__(self, user, tls=True):
        self.user = user
        self._browser = httpx.Client(
            verify=tls, follow_redirects=False, trust_env=False, timeout=60
        )

    def connect(self, url):
        """Consents, and goes back to the agent."""
        self._follow(self.decide(url))

    def decide(self, url, decision="approve"):
        """Logs in if need be, and presses the button. Gives the response to that."""
        page = self._follow(self._browser.get(url))
        if 'name="username"' in page.text:
            page = self._follow(self._submit(page, "username", self.user))
        answer = self._submit(page, "decision", {**self.user, "decision": decision})
        assert not answer.is_error, answer.text
        return answer

    def _follow(self, response):
        while response.next_request:
            response = self._browser.send(response.next_request)
        return response.raise_for_status()

    def _submit(self, page, control, answers):
        action, fields = next(form for form in Forms(page.text).all if control in form[1])
        data = {name: answers.get(name, value) for name, value in fields.items()}
        return self._browser.post(page.url.join(action), data=data)


class Forms(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.all = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "form":
            self.all.append((attributes.get("action", ""), {}))
        elif tag in ("input", "button") and "name" in attributes and self.all:
            self.all[-1][1][attributes["name"]] = attributes.get("value", "")
