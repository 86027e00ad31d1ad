"""What to ask next, and when to stop. One module a strategy."""

from streamrank.settings import StrategyName
from streamrank.strategies.adaptive import Adaptive
from streamrank.strategies.base import Strategy
from streamrank.strategies.uniform import Uniform

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "adaptive": Adaptive,
    "random": Uniform,
    "none": Strategy,
}
