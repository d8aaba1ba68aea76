"""Several scans' games in one batch. A still has so few games that a step costs little more than its calls."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Condition

import torch
from torch import Tensor

from carotid_marl.env.rules import Rules
from carotid_marl.policies.agents import played
from carotid_marl.policies.q_network import Encoding, QNetwork


class SharedPlay:
    """Each scan is measured in a thread of its own, and one thread runs at a time.

    A thread that needs games played gives way to the next. The last to do so plays for all of them.
    """

    def __init__(self, threads: int) -> None:
        self._unfinished, self._turn = threads, Condition()
        self._waiting: list[tuple[Encoding, Future[tuple[Tensor, Tensor]]]] = []

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Each of the threads does all its work inside this, once."""
        with self._turn:
            try:
                yield
            finally:
                self._unfinished -= 1
                self._turn.notify_all()

    def __call__(self, network: QNetwork, rules: Rules, encoding: Encoding) -> tuple[Tensor, Tensor]:
        """As `played`."""
        own: Future[tuple[Tensor, Tensor]] = Future()
        self._waiting.append((encoding, own))
        self._turn.wait_for(lambda: own.done() or len(self._waiting) == self._unfinished)
        if not own.done():
            self._play_waiting(network, rules)
        return own.result()

    def _play_waiting(self, network: QNetwork, rules: Rules) -> None:
        (encodings, results), self._waiting = zip(*self._waiting, strict=True), []
        self._turn.notify_all()
        try:
            fields = zip(*encodings, strict=True)
            joined = Encoding._make(parts[0] if parts[0] is None else torch.cat(parts) for parts in fields)
            sizes = [len(encoding.features) for encoding in encodings]
            shares = [whole.split(sizes) for whole in played(network, rules, joined)]
        except Exception as error:
            for result in results:
                result.set_exception(error)
        else:
            for result, rows, cosine in zip(results, *shares, strict=True):
                result.set_result((rows, cosine))
