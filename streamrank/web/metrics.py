"""The gateway's own metrics. They join the processor's in the default registry."""

from prometheus_client import Counter, Gauge, Histogram

_REQUESTS = Counter("streamrank_http_requests", "HTTP requests answered.", ["route", "status"])
_SECONDS = Histogram(
    "streamrank_http_request_seconds",
    "Time to the start of the answer, any wait that the caller asked for included.",
    ["route"],
    buckets=(0.002, 0.01, 0.05, 0.25, 1, 5),
)
APPENDED = Counter("streamrank_http_events_appended", "Events that this gateway appended to the log.")
STREAMS = Gauge("streamrank_http_streams", "Clients following a ranking.")
BOARDS = Gauge("streamrank_http_boards", "Published boards that this gateway holds.")


def count_request(route: str, status: int, seconds: float) -> None:
    _REQUESTS.labels(route, status).inc()
    _SECONDS.labels(route).observe(seconds)
