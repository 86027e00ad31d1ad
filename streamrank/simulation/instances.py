"""Worlds to simulate: the instances of Ren, Liu and Shroff 2019, and others with a chosen noise level."""

import math
from collections.abc import Callable
from random import Random

from streamrank.simulation.judges import Judges, Logistic, Steady, Stubborn


def shuffled_names(count: int, seed: int) -> list[str]:
    names = [f"e{number:0{len(str(count - 1))}}" for number in range(count)]
    Random(f"names {seed}").shuffle(names)
    return names


def normal(count: int, seed: int, spread: float = 2.0) -> Judges:
    """Bradley-Terry, with strengths drawn from N(0, spread²) in logits."""
    random = Random(f"strengths {seed}")
    return Logistic({name: random.gauss(0, spread) for name in shuffled_names(count, seed)}, seed)


def homo(count: int, seed: int, noise: float = 0.4) -> Judges:
    """The worse of any pair wins with chance `noise`."""
    return Steady(shuffled_names(count, seed), 1 - noise, 1 - noise, seed)


def mnl(count: int, seed: int) -> Judges:
    """Each entity is about 1.5 times as strong as the next."""
    random = Random(f"strengths {seed}")
    names = enumerate(shuffled_names(count, seed))
    return Logistic({name: math.log(random.uniform(0.9, 1.1)) - r * math.log(1.5) for r, name in names}, seed)


def random_gaps(count: int, seed: int) -> Judges:
    """The better of each pair wins with its own chance, from 0.58 to 0.65."""
    return Steady(shuffled_names(count, seed), 0.58, 0.65, seed)


def flipped(count: int, seed: int, noise: float = 0.1) -> Judges:
    """Each pair has one fixed answer, which is wrong for a share `noise` of the pairs."""
    return Stubborn(shuffled_names(count, seed), noise, seed)


# Each world's maker, and the one keyword that it takes.
BY_NAME: dict[str, tuple[Callable[..., Judges], str | None]] = {
    "normal": (normal, "spread"),
    "homo": (homo, "noise"),
    "mnl": (mnl, None),
    "random": (random_gaps, None),
    "flipped": (flipped, "noise"),
}
