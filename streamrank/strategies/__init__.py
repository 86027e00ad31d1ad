"""What to ask next, and when to stop. One module a strategy."""

from streamrank.settings import StrategyName
from streamrank.strategies.base import Strategy
from streamrank.strategies.uniform import Uniform

STRATEGIES: dict[StrategyName, type[Strategy]] = {
    "adaptive": Uniform,
    "random": Uniform,
    "none": Strategy,
}
