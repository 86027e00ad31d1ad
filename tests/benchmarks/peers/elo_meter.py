"""What the Python peers do for each vote: an Elo step, and a count that ends the process with the rate."""

import os
import sys
import time

BROKER, COUNT, FOLDER = sys.argv[1], int(sys.argv[2]), sys.argv[3]
_seen, _started = 0, 0.0


def fold(vote, get, put):
    global _seen, _started
    _started = _started or time.perf_counter()
    a, b = get(vote["a"], 1500.0), get(vote["b"], 1500.0)
    step = 32 * ((vote["outcome"] == "a") - 1 / (1 + 10 ** ((b - a) / 400)))
    put(vote["a"], a + step)
    put(vote["b"], b - step)
    _seen += 1
    if _seen == COUNT:
        os.write(1, f"\n{_seen / (time.perf_counter() - _started)}\n".encode())
        os._exit(0)
