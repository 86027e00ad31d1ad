import re
from pathlib import Path

import pytest

from streamrank.errors import StreamrankError
from streamrank.web import contest
from tests.web.site import answer, bearer, serving

SVG = '<svg xmlns="http://www.w3.org/2000/svg"/>'


def test_a_folder_serves_only_its_images_and_continues(tmp_path):
    folder, outside = tmp_path / "photos", tmp_path / "private.svg"
    (folder / "sub").mkdir(parents=True)
    for path in (
        outside,
        *(folder / n for n in ("a #1 100%.svg", "b.SVG", "c.svg", ".d.svg", "sub/e.svg", "f.txt")),
    ):
        path.write_text(SVG)
    for name, target in {"out.svg": outside, "text.svg": folder / "f.txt", "loop.svg": "loop.svg"}.items():
        (folder / name).symlink_to(target)

    with serving("vote", folder, "--no-browser") as site:
        question = site.next("photos")
        site.send(answer(question))
        cards = site.http.get("/v1/boards/photos/entities").json()
        assert {card["entity"] for card in cards} == {"a #1 100%.svg", "b.SVG", "c.svg"}
        for card in cards:
            image = site.http.get(card["image_urls"][0])
            assert (image.text, "sandbox" in image.headers["Content-Security-Policy"]) == (SVG, True)
        (folder / "c.svg").unlink()
        (folder / "c.svg").symlink_to(outside)
        hidden = [
            "c.svg",
            "out.svg",
            "text.svg",
            "f.txt",
            ".d.svg",
            ".streamrank.db",
            "sub%2Fe.svg",
            "..%2Fprivate.svg",
        ]
        assert {site.http.get(f"/images/{name}").status_code for name in hidden} == {404}

    (folder / "new.svg").write_text(SVG)
    folder = folder.rename(tmp_path / "renamed")
    with serving("vote", folder, "--no-browser", "--host", "0.0.0.0") as site:
        assert (folder / ".streamrank.db-tokens").stat().st_mode & 0o077 == 0
        printed = site.output.read_text()
        assert "█" in printed
        voter, reader, _ = map(bearer, re.findall(r"#token=(\S+)", printed))
        assert site.http.get("/images/b.SVG").status_code == 401
        assert site.http.get("/images/b.SVG", headers=voter).status_code == 200
        site.send(answer(site.next("photos", headers=voter)), headers=voter)
        ranking = site.ranking("photos", headers=reader)
        assert {entry["entity"] for entry in ranking["entries"]} == {"a #1 100%.svg", "b.SVG", "new.svg"}
        # Three entities and a vote; then one retired, one added and a vote.
        assert ranking["events"] == 7


async def test_a_renamed_list_finds_its_votes_and_another_list_does_not(tmp_path):
    async def found(name, lines):
        (tmp_path / name).write_text("\n".join(lines))
        log, board = await contest.earlier_run(tmp_path / name, contest.of_lines(tmp_path / name, None))
        return log.name, board

    assert await found("old.txt", "abcd") == ("old.txt.streamrank.db", "old")
    with serving("vote", tmp_path / "old.txt", "--no-browser") as site:
        site.next("old")
    assert await found("copy.txt", "abcd") == ("copy.txt.streamrank.db", "copy")
    (tmp_path / "old.txt").unlink()
    assert await found("new.txt", "abcde") == ("old.txt.streamrank.db", "old")
    assert await found("other.txt", "abxy") == ("other.txt.streamrank.db", "other")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_people_save_it(tmp_path, encoding):
    file = tmp_path / "list.txt"
    file.write_bytes("caf\xe9\r\n\r\n  007 \r\ncafe\u0301\r\nNA".encode(encoding))
    assert [card.entity for card in contest.of_lines(file, None)] == ["caf\xe9", "007", "NA"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"one\none\n", "fewer than two"), (b"a\ncaf\xe9\n", "line 2"), (b"a\n" + b"b" * 3000, "line 2")],
)
def test_a_bad_list_names_its_cause(tmp_path, content, cause):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(StreamrankError, match=cause):
        contest.of_lines(tmp_path / "list.txt", None)


def test_the_current_folder_has_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert contest.board_name(Path()) == tmp_path.name
