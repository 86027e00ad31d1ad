import orjson
import pytest
from click.testing import CliRunner

from streamrank.cli.simulate import simulate
from streamrank.errors import StreamrankError
from streamrank.simulation.published import TABLES


def output(text, *more):
    result = CliRunner().invoke(simulate, [*text.split(), *map(str, more)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def points(text, *more):
    return [orjson.loads(line) for line in output(f"{text} --format json", *more).splitlines()]


def test_it_prints_error_against_comparisons_and_draws_it(tmp_path):
    text = output("--entities 8 --comparisons 160 --seeds 2 --plot", tmp_path / "error.png")
    assert all(word in text for word in ("adaptive", "random", "160", "pairs in the wrong order"))
    assert (tmp_path / "error.png").read_bytes().startswith(b"\x89PNG")


def test_it_shows_what_a_cheap_judge_saves():
    found = points("--entities 20 --comparisons 48 --seeds 3 --strategy random --advisory 600 --agreement 1")
    last = {point["strategy"]: point["wrong_pairs"] for point in found}
    assert last["random + advisory"] < last["random"] / 2
    pools = 'pools={"x": {"budget": 5}, "y": {"budget": 7}, "z": {"advisory": true, "budget": 9}}'
    assert points("--entities 5 --seeds 1 --strategy random", "--set", pools)[-1]["settled_after"] == 12
    with pytest.raises(StreamrankError, match="needs --advisory"):
        output("--agreement 0.5")


def test_it_says_what_settling_took():
    last = points("--noise 0.1 --entities 5 --strategy certify:confidence=0.9 --seeds 3")[-1]
    assert (last["settled"], last["exact"], last["wrong_pairs"]) == (3, 3, 0)
    assert 50 < last["settled_after"] < 400
    assert "2 of 2" in output("--instance flipped --entities 12 --strategy ailon,merge --seeds 2")


def test_it_resamples_a_vote_file(tmp_path):
    rows = ["x,y,left", "y,z,left", "x,z,left"] * 30 + ["x,y,right", "y,z,tie"]
    (tmp_path / "votes.csv").write_text("\n".join(["left,right,winner", *rows]))
    found = points("--strategy random --seeds 2", tmp_path / "votes.csv")
    assert (found[-1]["world"], found[-1]["wrong_pairs"]) == ("votes 3", 0)


def test_it_reproduces_a_documented_table():
    found = points("--tables lists --seeds 1")
    assert {point["strategy"] for point in found} == {"adaptive", "random"}
    assert all(study.runs for make in TABLES.values() for study in make())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--strategy best", "best"),
        ("--strategy adaptive:topk=3", "top_k"),
        ("--instance mnl --noise 0.2", "--noise does not go with --instance mnl"),
        ("--tables everything", "no table 'everything'"),
        ("--tables top --entities 5", "--entities does not go with --tables"),
        ("--plot error.txt", "end its name with"),
        ("--plot missing/error.png", "folder does not exist"),
        ("missing.csv", "missing.csv"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(StreamrankError, match=cause):
        output(arguments)
