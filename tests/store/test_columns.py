from random import Random

from streamrank.store.columns import Column, Symbols


def test_a_large_table_numbers_strings_in_order_of_first_use():
    random, symbols, expected = Random(0), Symbols(), {}
    for size in (40_000, 5, 1, 0, 30_000, 2_000, 30_000):
        texts = [str(random.randrange(90_000)) for _ in range(size)]
        numbers = [expected.setdefault(text, len(expected)) for text in texts]
        symbols.add_numbers(texts, column := Column("I"))
        assert column.tolist() == numbers
    assert symbols.texts == list(expected)
