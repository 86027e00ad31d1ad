"""A board's open requests. They are not in the log, and no ranking depends on them."""

from collections.abc import Sequence

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamrank.engine.evidence import Evidence
from streamrank.messages.outputs import Request
from streamrank.strategies.base import Question


class OpenRequests:
    __slots__ = ("_board", "issued", "open")

    def __init__(self, board: str) -> None:
        self._board = board
        self.open: dict[str, Request] = {}
        self.issued = 0

    def pending(self, evidence: Evidence) -> list[Question]:
        """The open questions whose entities are all still active. The others are closed."""
        questions = []
        for request in list(self.open.values()):
            if question := question_of(request, evidence):
                questions.append(question)
            # A judge may be holding it, so under a budget it keeps its place until it is answered or expires.
            elif evidence.settings.budget is None:
                del self.open[request.id]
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
        nonce = f"{self._board}\0{evidence.settings.seed}\0{len(evidence.votes.track.rows)}\0{self.issued}\0"
        shown = [*map(evidence.votes.names.__getitem__, question)]
        shown.sort(key=lambda name: xxh3_64_intdigest((nonce + name).encode()))
        return Request(xxh3_128_hexdigest(f"{nonce}{shown}".encode())[:24], self._board, shown)


def question_of(request: Request, evidence: Evidence) -> Question | None:
    question = tuple(map(evidence.votes.number_of, request.shown))
    return question if -1 not in question and evidence.retired.isdisjoint(question) else None
