import pytest

from streamrank.files.records import BadFile
from tests.files.reading import votes_of


def outcomes(read, rows, header="a,b,winner", **options):
    source = read("\n".join([header, *rows.split("/")]), **options)
    return " ".join(str(outcome) for _, _, outcome in votes_of(source))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            "x,y,tie (bothbad)/x,y,both_bad/x,y,Draw/x,y,model_a/x,y,LEFT/x,y,y/x,y,skip",
            "tie tie tie a a b skip",
        ),
        ("x,y,1/x,y,0/x,y,0.5/x,y,1.0", "a b tie a"),
        ("x,y,1/x,y,2/x,y,X", "a b tie"),
        ("x,y,1/x,y,2/x,y,0/x,y,2.0", "a b tie b"),
        ("x,y,1.1/x,y,1.5/x,y,2", "0.9 tie b"),
        ("x,y,0.25/x,y,1", "0.25 a"),
        ("x,y,2-1/x,y,0:0/x,y,9 \u2013 10 (4-2)/x,y,½-½/x,y,(4) 1-1 (3)", "a tie b tie tie"),
        ("x,y,A>B/x,y,[[B>A]]/x,y,A=B/x,y,A<<B", "a b tie b b b"),
        ("x,y,W/x,y,L/x,y,D", "a b tie"),
        ("x,y,/x,y,NA/x,y,postponed/x,y,y", "b"),
        # Only one reading fits the whole column.
        ("b,a,a/x,y,b", "a b"),
        ("b,a,a/x,y,x", "b a"),
        ("0,1,1/5,6,0", "a b"),
        ("0,1,1/5,6,5", "b a"),
        ("x,Draw,Draw/x,y,x", "b a"),
        # Both fit and agree.
        ("a,b,a/a,b,b", "a b"),
        # Spelled as the entities are.
        ("A,B,A/B,A,A/B,A,tie", "a b tie"),
        ("A,B,a/B,A,a", "a a"),
    ],
)
def test_a_winner_is_a_side_or_a_name(read, rows, expected):
    assert outcomes(read, rows) == expected


def test_home_draw_away(read):
    assert outcomes(read, "x,y,H/x,y,D/x,y,A", "HomeTeam,AwayTeam,Result") == "a tie b"


@pytest.mark.parametrize("rows", ["a,b,a/b,a,a", "1,0,1/0,1,1", "x,Draw,Draw/x,y,Draw/x,y,x", "a,x,x/x,y,a"])
def test_a_winner_that_could_be_either_is_not_guessed(read, rows):
    with pytest.raises(BadFile, match=r"line \d.*--winner-is"):
        outcomes(read, rows)


def test_the_flag_settles_it(read):
    assert outcomes(read, "a,b,a/b,a,a", winner_is="side") == "a a"
    assert outcomes(read, "a,b,a/b,a,a", winner_is="name") == "a b"


@pytest.mark.parametrize(
    "rows", ["x,y,x/x,y,z", "5,6,5/5,6,1", "x,y,0/x,y,3", "x,y,1/x,y,-1", "x,y,x/x,y,6-4 6-2"]
)
def test_any_other_winner_is_an_error(read, rows):
    with pytest.raises(BadFile, match=r"line 3.*where the winner is needed"):
        outcomes(read, rows)
