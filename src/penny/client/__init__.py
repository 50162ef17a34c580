"""Penny's Python client. `penny.client.aio` has the same for asyncio.

with Client() as penny:
    for event in penny.submit(text="Why is the sky blue?"):
        print(event.output.text, end="")
"""

from penny.client.blocking import Client, EventStream, Listing
from penny.errors import PennyError, Reason

__all__ = ["Client", "EventStream", "Listing", "PennyError", "Reason"]
