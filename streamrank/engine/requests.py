"""A board's open requests. They are not in the log, and no ranking depends on them."""

from collections.abc import Container, Iterable, Sequence

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamrank.engine.asking import Posed
from streamrank.engine.evidence import Evidence
from streamrank.messages.outputs import Request


class OpenRequests:
    """The event loop may close a request while a thread proposes, so each use of `open` is a single step."""

    __slots__ = ("_board", "_obsolete", "issued", "open")

    def __init__(self, board: str) -> None:
        self._board = board
        self.open: dict[str, Request] = {}
        self.issued = 0
        # Open, although one of their entities is no longer active.
        self._obsolete: Container[str] = ()

    def snapshot(self) -> list[Request]:
        return list(self.open.copy().values())

    def close_obsolete(self, ids: Iterable[str]) -> bool:
        """Says whether any of these was."""
        closed = [self.open.pop(each, None) for each in ids if each in self._obsolete]
        return any(closed)

    def review(
        self, evidence: Evidence, pools: Sequence[str], unspent: dict[str, int]
    ) -> dict[str, list[Posed]]:
        """The open questions of those pools. Any that is no longer wanted is closed.

        What stays open is taken off `unspent`.
        """
        pending: dict[str, list[Posed]] = {pool: [] for pool in pools if unspent.get(pool, 1)}
        obsolete = set()
        for request in self.snapshot():
            pool, question = request.pool or "", tuple(map(evidence.votes.number_of, request.shown))
            task = -1 if evidence.tasks is None else evidence.tasks.number_of(request.task)
            if pool not in pending or not _fits(request, (question, task), evidence):
                self.open.pop(request.id, None)
                continue
            if -1 not in question and evidence.retired.isdisjoint(question):
                pending[pool].append((question, task))
            # A judge may be holding it, so under a budget it keeps its place until it is answered or expires.
            elif pool in unspent:
                obsolete.add(request.id)
            else:
                self.open.pop(request.id, None)
            if pool in unspent:
                unspent[pool] -= 1
        self._obsolete = obsolete or ()
        return pending

    def issue(self, questions: Sequence[Posed], pool: str, evidence: Evidence) -> list[Request]:
        requests = []
        for posed in questions:
            request = self._request(posed, pool, evidence)
            # After a restart the serial numbers begin again, and may meet a request that is still open.
            while request.id in self.open:
                request = self._request(posed, pool, evidence)
            self.open[request.id] = request
            requests.append(request)
        return requests

    def _request(self, posed: Posed, pool: str, evidence: Evidence) -> Request:
        """The id covers the question, so it never means another; and the offset, so an
        answered id never comes again."""
        self.issued += 1
        nonce = f"{self._board}\0{evidence.settings.seed}\0{evidence.votes.offset}\0{self.issued}\0{pool}"
        question, task = posed[0], None
        if tasks := evidence.tasks:
            # A voter sees the id but not the names, and must not find them by trying each against it.
            task = tasks.names[posed[1]]
            nonce += f"\0{task}\0{tasks.fingerprint.hexdigest()}"
        shown = [*map(evidence.votes.names.__getitem__, question)]
        shown.sort(key=lambda name: xxh3_64_intdigest((nonce + name).encode()))
        request_id = xxh3_128_hexdigest(f"{nonce}{shown}".encode())[:24]
        return Request(request_id, self._board, shown, None, task, pool or None)


def _fits(request: Request, posed: Posed, evidence: Evidence) -> bool:
    """Whether it has a task if and only if the board has any, and is within the board's scope."""
    question, task = posed
    if (scope := evidence.scope) is None:
        return request.task is None
    if evidence.tasks is None:
        return request.task is None and scope.allows(question)
    return scope.allows(question) and all(task in evidence.tasks.answered.get(e, ()) for e in question)
