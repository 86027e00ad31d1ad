from random import Random

import pytest
from xxhash import xxh3_128_digest

from streamrank.store import keys
from streamrank.store.keys import KeyIndex, key_of


@pytest.mark.parametrize("seed", range(20))
def test_the_index_agrees_with_a_dict_through_growth_and_reloads(seed, monkeypatch):
    if seed % 2:
        # Keys that share their first word, which the index looks at first.
        monkeypatch.setattr(keys, "xxh3_128_digest", lambda text: b"same" + xxh3_128_digest(text)[4:])
    random, index, rows, size = Random(seed), KeyIndex(), {}, 0
    for _ in range(12):
        count = random.choice([1, 7, 99, 100, 1500])
        batch = [None if random.random() < 0.1 else str(random.randrange(6000)) for _ in range(count)]
        first_row, known = size, {}
        for place, identity in enumerate(batch):
            if identity in rows:
                known[place] = rows[identity]
                continue
            if identity is not None:
                rows[identity] = size
            size += 1
        assert index.add(batch, first_row) == known
        if random.random() < 0.3:
            dumped, index = index.dump(0), KeyIndex()
            index.load(0, dumped)
    assert all(index.find(key_of(str(n))) == rows.get(str(n)) for n in range(6000))
