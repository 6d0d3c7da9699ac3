"""A tool that a model can call, for a framework that suspends a run while a person decides.

export SAYSO_ISSUER=… SAYSO_CLIENT_ID=… SAYSO_CLIENT_SECRET=… SHOP_URL=…
python booking_tool.py "Luigi's" 4 "Friday 19:30"    # again, once the person has decided
"""

import dbm
import os
import sys
from collections.abc import MutableMapping

import httpx

import sayso

agent = sayso.Agent(
    os.environ["SAYSO_ISSUER"],
    os.environ["SAYSO_CLIENT_ID"],
    client_secret=os.environ["SAYSO_CLIENT_SECRET"],
    wait=False,
    open_browser=False,
)


def book_table(state: MutableMapping[str, bytes], restaurant: str, guests: int, time: str) -> str:
    """Books a table. If the person must approve, tell them, and call again once they have.

    The framework keeps `state` with the run, and never shows it to the model.
    """
    booking = {"restaurant": restaurant, "guests": guests, "time": time}
    call = repr(booking)
    saved = state.get(call)
    auth = agent.resuming(saved.decode()) if saved else agent
    try:
        response = httpx.post(f"{os.environ['SHOP_URL']}/reservations", json=booking, auth=auth)
        result = f"The shop answered {response.status_code}: {response.text}"
    except sayso.ApprovalPending as pending:
        state[call] = pending.saved.encode()
        return str(pending)
    except (sayso.Unreachable, sayso.Unavailable) as error:
        # The approval is still open, so it stays saved.
        return str(error)
    except sayso.Error as error:
        result = str(error)
    if saved:
        del state[call]
    return result


if __name__ == "__main__":
    restaurant, guests, time = sys.argv[1:]
    with dbm.open("run-state", "c", 0o600) as state:
        print(book_table(state, restaurant, int(guests), time))
