from array import array
from random import Random

from streamrank.votes.columns import Symbols


def test_a_large_table_numbers_strings_in_order_of_first_use():
    random, symbols, expected = Random(0), Symbols(), {}
    for size in (40_000, 5, 30_000, 2_000, 30_000):
        texts = [str(random.randrange(90_000)) for _ in range(size)]
        numbers = [expected.setdefault(text, len(expected)) for text in texts]
        assert array("I", symbols.packed_numbers(texts)).tolist() == numbers
    assert symbols.texts == list(expected)
