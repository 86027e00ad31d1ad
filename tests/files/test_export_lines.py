import json

import pytest

from streamrank.files.exports.lines import unwrap, wrap


def test_the_place_is_spliced_in_front():
    line = wrap(0, 5, 1700000000000, b'{"type": "entity"}')
    assert line == b'{"partition":0,"offset":5,"append_time":1700000000000,"type": "entity"}'


@pytest.mark.parametrize("rejected", [None, 'a "reason"\n'])
@pytest.mark.parametrize(
    "record",
    [
        b'{"type":"entity"}',
        b'{ "type":"entity","offset":9,"append_time":1}',
        b'{"raw":"AAAA","type":"entity"}',
        b'{"type":\n"entity"}',
        b'{"type":\r"entity"}',
        b' {"type":"entity"}',
        b'{"type":"entity"} ',
        b"{}",
        b'{"type":"entity","note":"caf\xe9"}',
        b"\xff\0",
        b"",
    ],
)
def test_a_record_comes_back_byte_for_byte(record, rejected):
    line = wrap(3, 2**40, 17, record, rejected)
    assert (len(line.splitlines()), json.loads(line)["partition"]) == (1, 3)
    assert unwrap(line) == unwrap(line + b"\r\n") == (3, 2**40, 17, record, rejected)


def test_a_line_that_another_program_has_rewritten():
    line = json.dumps(json.loads(wrap(1, 2, 3, b'{"type":"entity"}')), sort_keys=True)
    assert unwrap(line.encode()) == (1, 2, 3, b'{"type":"entity"}', None)


@pytest.mark.parametrize("line", [b"", b'{"type":"entity"}', b'{"append_time":1}', b'["append_time"]'])
def test_other_lines_are_not_from_an_export(line):
    assert unwrap(line) is None
