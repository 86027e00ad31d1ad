"""The processor's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

RECORDS = Counter("streamrank_records", "Records folded, those replayed at a start included")
REPEATS = Counter("streamrank_repeats", "Records that repeated an event already counted")
REJECTS = Counter("streamrank_rejects", "Records sent to the rejects topic")
FORWARDED = Counter("streamrank_forwarded", "Records copied to the partition of their board")
PROPOSAL_FAILURES = Counter("streamrank_proposal_failures", "Times that a board's strategy failed to propose")
FIT_FAILURES = Counter("streamrank_fit_failures", "Rankings published with an error in place of entries")
REPAIRS = Counter("streamrank_repairs", "Times that someone else's writes were found in the output topics")
FIT_SECONDS = Histogram(
    "streamrank_fit_seconds",
    "Time to fit and encode one round of changed boards",
    buckets=(0.005, 0.02, 0.05, 0.2, 0.5, 2, 5, 20, 60),
)
LAG = Gauge("streamrank_lag_records", "Records in the log that are not folded yet", ["partition"])
WAITING_BOARDS = Gauge("streamrank_waiting_boards", "Changed boards not published yet", ["partition"])
OPEN_REQUESTS = Gauge("streamrank_open_requests", "Requests that await an answer", ["partition"])
UNJOINED_CLICKS = Gauge("streamrank_unjoined_clicks", "Clicks without their impression", ["partition"])

PER_PARTITION = (LAG, WAITING_BOARDS, OPEN_REQUESTS, UNJOINED_CLICKS)
