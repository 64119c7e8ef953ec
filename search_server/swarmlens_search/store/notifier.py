"""Wakes everyone who waits for the next change of something."""

import asyncio


class Notifier:
    def __init__(self) -> None:
        # Take it before reading the state, so that no change in between is missed.
        self.next = asyncio.Event()

    def announce(self) -> None:
        self.next.set()
        self.next = asyncio.Event()
