"""The examples in docs/reference/python.md are fragments, so they are type-checked and not run."""

import re
import subprocess
import sys
import textwrap

from product import ROOT

# What the fragments leave to the reader.
GIVEN = """
async def examples(
    client_id: str,
    secret: str,
    url: str,
    callback_url: str,
    saved: str,
    saved_refresh_token: str,
    booking: dict[str, str],
    order: dict[str, object],
    bounds: dict[str, object],
) -> None:
"""


def test_the_manuals_examples_pass_strict_mypy(tmp_path):
    manual = (ROOT / "docs/reference/python.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```$", manual, re.M | re.S)
    (tmp_path / "examples.py").write_text(GIVEN + textwrap.indent("".join(blocks), "    "))
    mypy = [sys.executable, "-m", "mypy", "--strict", "examples.py"]
    checked = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
