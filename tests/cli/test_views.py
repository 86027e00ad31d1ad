import pytest

from tests.support.events import settings, vote


@pytest.fixture
def imported(cli, write):
    votes = [vote("A", "B", tags={"kind": "code"}), vote("B", "A"), vote("B", "A"), vote("X", "Y", board="c")]
    cli("import", write("events.jsonl", [settings(views={"code": {"kind": "code"}}), *votes]))


@pytest.mark.parametrize(
    ("flags", "restriction"),
    [(["--view", "code"], "view code"), (["--where", "kind=code"], "where kind=code")],
)
def test_a_filtered_replay_says_so_and_passes_the_audit(imported, cli, write, flags, restriction):
    assert cli("replay", "b", *flags).out.startswith(f"b ({restriction}): 2 entities")
    replayed = cli("replay", "b", *flags, "--format", "json")
    assert replayed.rows[0]["entries"][0]["entity"] == "A"
    assert f"b ({restriction}): ok" in cli("audit", "--ranking", write("saved.json", replayed.out)).out
    disguised = [replayed.rows[0] | {"view": None, "where": None}]
    assert "DIFFERS" in cli("audit", "--ranking", write("forged.json", disguised), fails=True).out


def test_a_view_that_is_not_there_is_named(imported, cli):
    assert [row["board"] for row in cli("replay", "--view", "code", "--format", "json").rows] == ["b"]
    assert "no view 'kode': its views are 'code'" in cli("replay", "b", "--view", "kode", fails=True).err
    assert "no view 'code' is published" in cli("audit", "--view", "code", fails=True).err
    assert "does not go with" in cli("replay", "--view", "code", "--where", "a=b", fails=True).err
