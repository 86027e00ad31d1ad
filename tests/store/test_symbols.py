from random import Random

import pytest

from streamrank.store.symbols import Entities, Symbols


@pytest.mark.parametrize("sizes", [(40_000, 5, 1, 0, 30_000, 2_000, 30_000), (2, 3, 0, 1) * 300])
@pytest.mark.parametrize("spelling", ["{}", "é{}", "{0}\0{0}"])
def test_strings_are_numbered_in_order_of_first_use(sizes, spelling):
    random, entities, symbols, expected = Random(0), Entities(), Symbols(), {}
    for size in sizes:
        texts = [spelling.format(random.randrange(30 * max(sizes) // len(sizes) + 50)) for _ in range(size)]
        numbers = [expected.setdefault(text, len(expected)) for text in texts]
        assert list(entities.numbered_in_bulk(texts)) == numbers
        assert symbols.numbered(["", *texts]) == [0, *(number + 1 for number in numbers)]
        assert len(entities) == len(symbols) - 1 == len(expected)
    assert entities.texts == Entities(list(expected)).texts == symbols.since(1) == list(expected)
    for text in [*list(expected)[:20], "absent", "1\x002"]:
        assert entities.find(text) == max(symbols.find(text) - 1, -1) == expected.get(text, -1)
