from streamrank.tables.pacing import Pace


def taken(pace, now, published, unspent):
    count = 0
    while count < 99 and pace.has_room(now, published, unspent):
        pace.gave(now)
        count += 1
    return count


def after(answers, of_every, seconds=1):
    """It gave one in `of_every` of the answers that took the budget down to 12."""
    pace = Pace()
    for number in range(answers):
        pace.answered(seconds, number * of_every, 12 + (answers - number) * of_every)
    return pace


def test_a_process_takes_its_share_of_what_is_left_and_gives_up_on_a_silent_judge():
    assert taken(after(10, of_every=1), 0, 99, 12) == 99
    shared = after(10, of_every=3)
    assert [taken(shared, now, 99, 12) for now in (0, 4, 6)] == [4, 0, 4]


def test_answers_that_are_not_published_yet_use_up_its_share():
    assert taken(after(10, of_every=3), 0, published=21, unspent=18) == 4


def test_slow_judges_are_waited_for_longer():
    assert [after(5, 1, seconds).patience for seconds in (0.1, 20, 500)] == [5, 40, 120]
