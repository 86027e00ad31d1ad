"""The pages on Kafka, behind two gateways and the manual's nginx, which takes them in turn."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import httpx
from playwright.sync_api import expect

from tests.support.broker import free_ports
from tests.support.manual import ROOT, blocks
from tests.support.tools import tool
from tests.web.conftest import ANN
from tests.web.pages import answered, press, standing, titles
from tests.web.site import TOKEN_ENVIRONMENT, TOKENS, entities, eventually, serving

VARIABLES = TOKEN_ENVIRONMENT | {"STREAMRANK_VOTER_TOKEN": f"{TOKENS['voter']},ann:{ANN}"}


@contextmanager
def proxy(folder, first, second):
    (port,), ((_, config),) = free_ports(1), blocks(ROOT / "docs" / "http.md", "nginx")
    for example, real in {"10.0.0.1:8090": first, "10.0.0.2:8090": second, "8080": port}.items():
        config = config.replace(f" {example};", f" 127.0.0.1:{real};")
    paths = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "daemon off; master_process off; pid pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {paths} {config} }}")
    url = f"http://127.0.0.1:{port}"

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/readyz", trust_env=False).is_success

    with subprocess.Popen([tool("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "errors"]) as nginx:
        try:
            eventually(answers)
            yield url
        finally:
            nginx.terminate()


def test_a_room_votes_through_the_loss_of_a_gateway(kafka_url, tmp_path, open_page):
    with ExitStack() as running, ExitStack() as second:
        site = running.enter_context(serving("run", "--log", kafka_url, token=TOKENS["admin"], **VARIABLES))
        other = second.enter_context(serving("gateway", "--log", kafka_url, **VARIABLES))
        ports = [each.http.base_url.port for each in (site, other)]
        front = replace(site, url=running.enter_context(proxy(tmp_path, *ports)))
        site.send([*entities("room", 6, budget=8), *entities("pair", 2, open_requests=1)])

        devices = [open_page(front, f"/vote?board=pair#token={ANN}") for _ in range(2)]
        left, right = titles(devices[0])
        assert titles(devices[1]) == [left, right]
        devices[0].keyboard.press("ArrowLeft")
        assert standing(site, "pair", 4) == [left, right]
        devices[1].keyboard.press("ArrowRight")
        expect(devices[1].get_by_role("alert")).to_contain_text("The first answer counts")

        watcher = open_page(front, f"/board?board=room#token={TOKENS['reader']}")
        voter = open_page(front, f"/vote?board=room#token={TOKENS['voter']}")
        for count in range(1, 9):
            press(voter, "ArrowLeft")
            expect(voter.locator("#tally")).to_contain_text(f"{count} answer")
            if count == 3:
                second.close()
                voter.reload()
                voter.get_by_role("button", name="Undo").click()
                expect(voter.locator("#tally")).to_have_text("2 answers")
                press(voter, "ArrowRight")
                expect(voter.locator("#tally")).to_have_text("3 answers")
        expect(voter.get_by_text("All done")).to_be_visible()
        expect(watcher.locator("#state")).to_have_text("Settled: budget spent")
        assert answered(site, "room") == 8
