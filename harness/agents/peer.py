"""One end of a pair of pipes, over which two processes call each other."""

import itertools
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

Serve = Callable[..., "Future[Any]"]


class Peer:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO, serve: Serve) -> None:
        """`serve` takes the words of the other end's request, and must not wait for its result."""
        self._incoming, self._outgoing, self._serve = incoming, outgoing, serve
        self._waiting: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._writing = threading.Lock()
        self._is_closed = False

    def request(self, *words: Any) -> "Future[Any]":
        """Its result is the other end's, or EOFError if that is gone."""
        number = next(self._numbers)
        future = self._waiting[number] = Future()
        future.set_running_or_notify_cancel()
        self._send("request", number, words)
        if self._is_closed:
            self._fail_all()
        return future

    def listen(self) -> None:
        """Until the other end is gone."""
        with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
            while True:
                kind, number, content = pickle.load(self._incoming)
                if kind == "request":
                    self._serve(*content).add_done_callback(partial(self._answer, number))
                elif kind == "result":
                    self._waiting.pop(number).set_result(content)
                else:
                    self._waiting.pop(number).set_exception(content)
        self._is_closed = True
        self._fail_all()

    def _answer(self, number: int, done: "Future[Any]") -> None:
        if error := EOFError() if done.cancelled() else done.exception():
            self._send("error", number, error)
        else:
            self._send("result", number, done.result())

    def _send(self, *message: Any) -> None:
        with self._writing, suppress(OSError, ValueError):  # `listen` finds that the other end is gone
            self._outgoing.write(pickle.dumps(message))
            self._outgoing.flush()

    def _fail_all(self) -> None:
        with suppress(KeyError):
            while True:
                self._waiting.popitem()[1].set_exception(EOFError())
