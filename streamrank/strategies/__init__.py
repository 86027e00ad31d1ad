"""What to ask next, and when to stop. One module a strategy."""

from streamrank.messages.settings import StrategyName
from streamrank.strategies.adaptive import Adaptive
from streamrank.strategies.ailon import Ailon
from streamrank.strategies.base import Strategy
from streamrank.strategies.certify import Certify
from streamrank.strategies.iir import Iir
from streamrank.strategies.merge import Merge
from streamrank.strategies.similar import Similar
from streamrank.strategies.ucb1 import Ucb1
from streamrank.strategies.uniform import Uniform

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "adaptive": Adaptive,
    "certify": Certify,
    "iir": Iir,
    "ailon": Ailon,
    "merge": Merge,
    "ucb1": Ucb1,
    "similar": Similar,
    "random": Uniform,
    "none": Strategy,
}
