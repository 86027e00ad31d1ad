"""The commands and environments of deploy/, run as plain processes."""

import json
import os
import re
import sys
from contextlib import ExitStack

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.files import OPERATIONS, SERVICES, alerts, container, dashboard_queries, manifest
from tests.support.commands import streamrank
from tests.support.events import vote
from tests.support.servers import eventually
from tests.support.tools import output_of, tool


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def counted(gateway, tokens, board):
    return (
        gateway.http.get(f"/v1/boards/{board}/ranking", headers=bearer(tokens["reader"])).json().get("events")
    )


def check_only_the_gateway_takes_votes(gateway, worker, tokens):
    body = vote("A", "B", board="over-http")
    assert gateway.http.post("/v1/events", json=body).status_code == 401
    assert worker.http.post("/v1/events", json=body, headers=bearer(tokens["admin"])).status_code == 401
    assert gateway.http.post("/v1/events", json=body, headers=bearer(tokens["admin"])).is_success
    eventually(lambda: counted(gateway, tokens, "over-http") == 1)


def scrape(server, tokens):
    text = server.http.get("/metrics", headers=bearer(tokens["reader"])).raise_for_status().text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_a_file_imported_from_the_host_is_ranked_by_workers_that_share_the_log(compose, tokens, tmp_path):
    log = compose.moved("kafka://localhost:9092")
    (tmp_path / "votes.csv").write_text("winner,loser\nA,B\nB,C\nA,C\n")
    streamrank("import", tmp_path / "votes.csv", "--log", log)
    eventually(lambda: counted(compose.gateway, tokens, "votes") == 3)
    streamrank("audit", "votes", "--log", log)
    check_only_the_gateway_takes_votes(compose.gateway, compose.workers[0], tokens)

    def owned():
        samples = [scrape(worker, tokens) for worker in compose.workers]
        return [sum(each.name == "streamrank_lag_records" for each in some) for some in samples]

    eventually(lambda: owned() == [2, 2])


def test_the_health_check_passes_on_a_ready_process(compose):
    _, _, *arguments, script = SERVICES["gateway"]["healthcheck"]["test"]
    address = compose.gateway.http.base_url.netloc.decode()
    assert "127.0.0.1:8090" in script
    output_of(sys.executable, *arguments, script.replace("127.0.0.1:8090", address))


def test_alerts_dashboard_and_manual_name_the_metrics_that_exist(compose, tokens):
    def samples():
        found = [each for server in (*compose.workers, compose.gateway) for each in scrape(server, tokens)]
        return any("partition" in each.labels for each in found) and found

    # A route has series only once it has been asked for.
    compose.gateway.wait_for("/healthz")
    scrape(compose.gateway, tokens)
    live = eventually(samples)
    labels = {sample.name: sample.labels.keys() | {"job", "instance"} for sample in live}
    routes = {sample.labels.get("route") for sample in live}
    for query in (*alerts().values(), *dashboard_queries()):
        names = re.findall(r"\b(?:streamrank_\w+|process_\w+)", query)
        assert names or query.startswith("up{")
        matched = re.findall(r"(\w+)[=!]~?\"", query)
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        for name in names:
            assert {*matched, *grouped} <= labels[name], query
        assert set(re.findall(r"\w+", " ".join(re.findall(r'route[=!]~?"(.*?)"', query)))) <= routes

    ours = {re.sub("_(bucket|count|sum)$", "", name) for name in labels if name.startswith("streamrank_")}
    documented = set(re.findall(r"`(streamrank_\w+)`", OPERATIONS))
    assert documented == {name for name in ours if not name.endswith("_created")}


def test_kcat_produces_and_consumes_by_the_manual(compose):
    tool("kcat")
    produce, *consume = map(compose.moved, re.findall(r"^\$ (.*\bkcat (?:.*\\\n)*.*)", OPERATIONS, re.M))
    # librdkafka's own partitioner would put this board on another of the four partitions.
    output_of("sh", "-c", produce)

    def about_the_board(command):
        return eventually(
            lambda: [line for line in output_of("sh", "-c", command).splitlines() if '"teas"' in line]
        )

    rankings, ratings, requests = map(about_the_board, consume)
    assert [entry["entity"] for entry in json.loads(rankings[-1])["entries"]] == ["green", "black"]
    assert {line.split()[0] for line in ratings} == {'["teas","green"]', '["teas","black"]'}
    assert sorted(json.loads(requests[0])["shown"]) == ["black", "green"]


def test_the_kubernetes_pods_start_pass_their_probes_and_stop_cleanly(kafka_url, start, tokens):
    config = manifest("config")["data"]
    assert "STREAMRANK_LOG" in config
    with ExitStack() as stack:

        def pod(name):
            spec = container(name)
            secrets = {each["name"]: tokens[each["valueFrom"]["secretKeyRef"]["key"]] for each in spec["env"]}
            started = start(stack, spec["args"], config | secrets | {"STREAMRANK_LOG": kafka_url})
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                started.wait_for(spec[probe]["httpGet"]["path"])
            return started

        worker, gateway = pod("worker"), pod("gateway")
        check_only_the_gateway_takes_votes(gateway, worker, tokens)
        for each in (worker, gateway):
            each.process.terminate()
        # Kubernetes waits 30 s by default.
        assert [each.process.wait(30) for each in (worker, gateway)] == [0, 0]


def test_the_scheduled_job_removes_only_old_votes(kafka_url, tmp_path):
    [job] = manifest("prune")["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    environment = os.environ | {"STREAMRANK_LOG": kafka_url}
    (tmp_path / "votes.json").write_text(json.dumps([vote("A", "B", first_appended=0), vote("C", "D")]))
    streamrank("import", tmp_path / "votes.json", env=environment)
    assert "Removed 1 record" in streamrank(*job["args"], env=environment).stdout
