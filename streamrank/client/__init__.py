"""Send events, follow rankings and answer requests: the same on Kafka, the embedded log and HTTP."""

from streamrank.client.asynchronous import AsyncClient
from streamrank.client.blocking import Client
from streamrank.client.judging import TIE
from streamrank.tables.messages import BoardSummary, Card, Question, Sent

__all__ = ["TIE", "AsyncClient", "BoardSummary", "Card", "Client", "Question", "Sent"]
