from concurrent.futures import ThreadPoolExecutor

import pytest

from streamrank.errors import StreamrankError
from streamrank.web.compere.tuning import tuning
from tests.web.site import TOKENS, bearer, eventually, serving, won


def create(site, name, **fields):
    return site.http.post("/entities/", json={"name": name, **fields}).raise_for_status().json()


def vote(site, first, second, selected):
    body = {"entity1_id": first, "entity2_id": second, "selected_entity_id": selected}
    return site.http.post("/comparisons/", json=body)


def test_the_articles_calls_with_tuning_and_a_restart(log_url):
    with serving("run", "--log", log_url, ELO_INITIAL_RATING="1000") as site:
        assert site.http.get("/ratings").json() == []
        first = create(site, "Option A", description="First choice")
        assert first == {
            "id": 1,
            "name": "Option A",
            "description": "First choice",
            "image_urls": [],
            "rating": 1000,
        }
        assert site.http.get("/mab/next_comparison").status_code == 400
        assert site.http.get("/dissimilar_entities").json() == [first]
        create(site, "Option B")
        for path in ["/mab/next_comparison", "/comparisons/next"] * 3:
            assert {entity["id"] for entity in site.http.get(path).json().values()} == {1, 2}
        assert vote(site, 1, 2, 1).json()["id"] == 1
        assert [(e["id"], e["rating"]) for e in site.http.get("/ratings").json()] == [(1, 1016), (2, 984)]
        assert site.http.post("/mab/update?comparison_id=1").json()["message"]
        assert site.http.post("/mab/update?comparison_id=2").status_code == 404
        assert site.http.get("/health/ready").json()["database"] == "connected"
        assert site.http.get("/health").json()["status"] == "healthy"
        site.send(won("compere", 2, 1))
        published = [entry["rating"] for entry in site.ranking("compere")["entries"]]
        assert [entity["rating"] for entity in site.http.get("/ratings").json()] == pytest.approx(published)
    with serving("gateway", "--log", log_url, ELO_K_FACTOR="10") as site:
        assert site.http.get("/entities/2").json()["rating"] == pytest.approx(1000.144, abs=0.001)
        assert (create(site, "Option C")["id"], vote(site, 3, 1, 3).json()["id"]) == (3, 3)
        create(site, "Neither", description="B or C")
        assert sorted(entity["id"] for entity in site.http.get("/dissimilar_entities").json()) == [1, 4]


def test_entities_are_changed_found_and_deleted(site):
    made = create(site, "Damson", description="A plum", image_urls=["/d.png"])
    path = f"/entities/{made['id']}"
    assert site.http.put(path, json={"description": None}).json() == made | {"description": ""}
    assert [entity["id"] for entity in site.http.get("/entities/?search=DAMS").json()] == [made["id"]]
    assert site.http.delete(path).json()["message"]
    assert {site.http.request(m, path, json={}).status_code for m in ("GET", "PUT", "DELETE")} == {404}
    assert create(site, "Damson")["id"] == made["id"] + 1
    assert site.http.post("/entities/", json={"name": ""}).status_code == 422


def test_comparisons_are_checked_and_listed_newest_first(site):
    x, y, z = (create(site, name)["id"] for name in "xyz")
    assert [vote(site, *ids).status_code for ids in [(x, 10**30, x), (x, y, z), (x, x, x)]] == [404, 400, 400]
    made = [vote(site, *ids).json() for ids in [(x, y, y), (y, z, y), (z, x, x)]]
    assert made[0]["selected_entity_id"] == y
    assert site.http.get(f"/comparisons/?entity_id={x}").json() == [made[2], made[0]]
    assert site.http.get("/comparisons/?skip=1&limit=1").json() == [made[1]]
    site.send(won("compere", x, y, id="slip"))
    site.send({"type": "retraction", "board": "compere", "event": "slip"})
    assert site.http.get(f"/comparisons/{made[2]['id']}").json() == made[2]
    assert site.http.get(f"/comparisons/{made[2]['id'] + 1}").status_code == 404


def test_two_gateways_never_give_out_one_id_twice(site, guarded):
    def add(number):
        gateway, name = (site, guarded)[number % 2], f"racer {number}"
        made = gateway.http.post("/entities/", json={"name": name}, headers=bearer(TOKENS["admin"])).json()
        assert made["name"] == name
        return made["id"]

    with ThreadPoolExecutor(8) as clients:
        assert len(set(clients.map(add, range(24)))) == 24
    assert eventually(lambda: len(site.http.get("/entities/?search=racer").json()) == 24)


@pytest.mark.parametrize("text", ["many", "-1", "nan"])
def test_bad_tuning_names_its_variable(text):
    with pytest.raises(StreamrankError, match="ELO_K_FACTOR"):
        tuning({"ELO_K_FACTOR": text})
