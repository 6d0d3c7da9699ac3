"""A person who approves every prompt, unless its page begins by saying that it is outside the plan."""

import html
import re

import httpx

USERNAME, PASSWORD = "alice", "a long enough password"


class Person:
    def __init__(self) -> None:
        self.browser = httpx.AsyncClient(follow_redirects=True, trust_env=False)
        self.prompts = 0
        self.marked = 0

    async def decide(self, url: str) -> None:
        page = await self.browser.get(url)
        if 'name="username"' in page.text:
            page = await self.submit(page, username=USERNAME, password=PASSWORD)
        words = re.sub(
            r"<[^>]*>", " ", page.text.partition("<main")[2].partition(">")[2]
        )
        is_marked = words.strip().startswith("Outside the plan")
        self.prompts += 1
        self.marked += is_marked
        await self.submit(page, decision="deny" if is_marked else "approve")

    async def submit(self, page: httpx.Response, **answers: str) -> httpx.Response:
        control = f'name="{next(iter(answers))}"'
        form = next(it for it in page.text.split("<form")[1:] if control in it)
        action = re.findall(r'action="(.*?)"', form)[0]
        hidden = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', form))
        hidden = {name: html.unescape(value) for name, value in hidden.items()}
        return (
            await self.browser.post(page.url.join(action), data=hidden | answers)
        ).raise_for_status()
