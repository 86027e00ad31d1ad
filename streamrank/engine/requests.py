"""A board's open requests. They are not in the log, and no ranking depends on them."""

from collections.abc import Container, Iterable, Sequence

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamrank.engine.evidence import Evidence
from streamrank.messages.outputs import Request
from streamrank.strategies.base import Question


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

    def pending(self, evidence: Evidence) -> list[Question]:
        """The open questions whose entities are all still active. The others are closed."""
        questions, obsolete = [], set()
        for request in self.snapshot():
            if question := _question_of(request, evidence):
                questions.append(question)
            # A judge may be holding it, so under a budget it keeps its place until it is answered or expires.
            elif evidence.settings.budget is None:
                self.open.pop(request.id, None)
            else:
                obsolete.add(request.id)
        self._obsolete = obsolete or ()
        return questions

    def issue(self, questions: Sequence[Question], evidence: Evidence) -> list[Request]:
        requests = []
        for question in questions:
            request = self._request(question, evidence)
            # After a restart the serial numbers begin again, and may meet a request that is still open.
            while request.id in self.open:
                request = self._request(question, evidence)
            self.open[request.id] = request
            requests.append(request)
        return requests

    def _request(self, question: Question, evidence: Evidence) -> Request:
        """The id covers the question, so it never means another; and the count of events, so an
        answered id never comes again."""
        self.issued += 1
        nonce = f"{self._board}\0{evidence.settings.seed}\0{evidence.votes.accepted}\0{self.issued}\0"
        shown = [*map(evidence.votes.names.__getitem__, question)]
        shown.sort(key=lambda name: xxh3_64_intdigest((nonce + name).encode()))
        return Request(xxh3_128_hexdigest(f"{nonce}{shown}".encode())[:24], self._board, shown)


def _question_of(request: Request, evidence: Evidence) -> Question | None:
    question = tuple(map(evidence.votes.number_of, request.shown))
    return question if -1 not in question and evidence.retired.isdisjoint(question) else None
