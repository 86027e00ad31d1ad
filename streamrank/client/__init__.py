"""Send events, follow rankings and answer requests: the same on Kafka, the embedded log and HTTP."""

from streamrank.client.asynchronous import AsyncClient
from streamrank.client.blocking import Client
from streamrank.client.judging import TIE
from streamrank.tables.messages import Assignment, BoardSummary, Card, Sent
from streamrank.tables.rerank import Reranked

__all__ = ["TIE", "Assignment", "AsyncClient", "BoardSummary", "Card", "Client", "Reranked", "Sent"]
