from random import Random

import numpy as np
import pytest

from streamrank.store.boards import BoardIndex, Entities
from streamrank.store.symbols import Symbols


@pytest.mark.parametrize("sizes", [(40_000, 5, 1, 0, 30_000, 2_000, 30_000), (2, 3, 0, 1) * 300])
@pytest.mark.parametrize("spelling", ["{}", "é{}", "{0}\0{0}"])
def test_strings_are_numbered_in_order_of_first_use(sizes, spelling):
    random, boards, symbols, expected = Random(0), BoardIndex(), Symbols(), {}
    entities, own = Entities(boards), boards["b"]
    for size in sizes:
        texts = [spelling.format(random.randrange(30 * max(sizes) // len(sizes) + 50)) for _ in range(size)]
        numbers = [expected.setdefault(text, len(expected)) for text in texts]
        assert list(entities.numbered_on(own, texts)) == numbers
        assert symbols.numbered(["", *texts]) == [0, *(number + 1 for number in numbers)]
        assert len(own.entities) == len(symbols) - 1 == len(expected)
    assert entities.names(own) == symbols.texts.since(1) == list(expected)
    for text in [*list(expected)[:20], "absent", "1\x002"]:
        assert entities.find(own, text) == max(symbols.find(text) - 1, -1) == expected.get(text, -1)


def test_each_board_numbers_its_own_entities():
    random, boards, expected = Random(0), BoardIndex(), {f"b{n}": {} for n in range(300)}
    entities = Entities(boards)
    for size in (1, 5, 3_000, 40, 20_000):
        owners = random.choices(list(expected), k=size)
        names = [str(random.randrange(60)) for _ in owners]
        numbers = [
            expected[b].setdefault(name, len(expected[b])) for b, name in zip(owners, names, strict=True)
        ]
        assert np.array_equal(entities.numbered(boards.numbers_of(owners), names), numbers)
    assert all(entities.names(boards[board]) == list(known) for board, known in expected.items())
