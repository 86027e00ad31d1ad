"""The client for code that is not async."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, aclosing
from functools import partial, wraps
from os import PathLike
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from streamrank.client.asynchronous import AsyncClient
from streamrank.messages.outputs import Ranking
from streamrank.tables.rerank import Reranked, checked

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(method)
    def call(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return client._run(partial(method, client._client, *args, **kwargs))

    return call


class Client:
    """AsyncClient on its own thread: the same arguments and methods. Use it in `with`, or close it."""

    def __init__(self, url: str | PathLike[str], *, token: str | None = None, patience: float = 30) -> None:
        with ExitStack() as resources:
            self._portal: BlockingPortal = resources.enter_context(start_blocking_portal())
            client = AsyncClient(url, token=token, patience=patience)
            self._client = resources.enter_context(self._portal.wrap_async_context_manager(client))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    send = _blocking(AsyncClient.send)
    boards = _blocking(AsyncClient.boards)
    ranking = _blocking(AsyncClient.ranking)
    next = _blocking(AsyncClient.next)
    answer = _blocking(AsyncClient.answer)
    judge = _blocking(AsyncClient.judge)

    def rerank(
        self, board: str, candidates: Iterable[str | int], *, explore: float = 0.0, seed: int | None = None
    ) -> Reranked:
        """As `AsyncClient.rerank`. Where the ranking is at hand, it runs on the caller's thread."""
        asked = checked(candidates, explore, seed)
        if reranker := self._client._connection.reranker(board):
            return reranker.rerank(asked)
        return self._run(partial(self._client.rerank, board, asked.candidates, explore=explore, seed=seed))

    def follow(self, board: str, *, view: str | None = None) -> Iterator[Ranking]:
        """The ranking now and as it changes, through any outage. A slow reader skips to the newer ones."""
        rankings = self._client.follow(board, view=view)
        # Closed with the loop that reads it, or else with the client, while its thread still runs.
        with self._resources.enter_context(ExitStack()) as reading:
            reading.enter_context(self._portal.wrap_async_context_manager(aclosing(rankings)))
            while True:
                yield self._run(lambda: anext(rankings))

    def _run(self, call: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        running: Future[Result] = self._portal.start_task_soon(call)
        try:
            return running.result()
        finally:
            # After Ctrl-C, the call must not go on behind the caller's back.
            running.cancel()
