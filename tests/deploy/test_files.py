"""Each file is checked by the program that reads it."""

import json
import os
import re

import kubernetes_validate
import yaml

from streamrank.cli.serve import PORT
from streamrank.log.kafka import address
from streamrank.processor.tuning import Tuning
from tests.deploy.files import DEPLOY, DOCKERFILE, OPERATIONS, ROOT, SERVICES, alerts, dashboard_queries
from tests.support.jars import KAFKA_VERSION
from tests.support.tools import output_of, tool


def test_compose_reads_the_file_and_publishes_on_loopback_only():
    environment = {"PATH": os.environ["PATH"], "STREAMRANK_ADMIN_TOKEN": "given"}
    command = ["--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(output_of(tool("docker-compose"), *command, env=environment))["services"]
    ports = {
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", ())
    }
    assert ports == {("kafka", "127.0.0.1", "9092", 9092), ("gateway", "127.0.0.1", str(PORT), PORT)}
    given = services["gateway"]["environment"]
    assert (given["STREAMRANK_ADMIN_TOKEN"], given.get("STREAMRANK_VOTER_TOKEN")) == ("given", None)
    kafka = services["kafka"]
    assert kafka["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert [volume["target"] for volume in kafka["volumes"]] == [kafka["environment"]["KAFKA_LOG_DIRS"]]
    build = SERVICES["gateway"]["build"]
    assert (DEPLOY / build["context"] / build["dockerfile"]).read_text() == DOCKERFILE


def test_the_image_copies_only_what_its_context_lets_in_and_is_not_root():
    copied = {name for line in re.findall(r"^COPY (\w.*) \S+$", DOCKERFILE, re.M) for name in line.split()}
    let_in = set(re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M))
    assert copied == let_in and all((ROOT / name).exists() for name in copied)
    # Kubernetes can check runAsNonRoot only against a number.
    assert re.search(r"^USER [1-9]\d*:[1-9]\d*$", DOCKERFILE, re.M)


def test_kubectl_builds_manifests_that_fit_the_api_and_hold_no_secret():
    built = list(yaml.safe_load_all(output_of(tool("kubectl"), "kustomize", DEPLOY / "kubernetes")))
    for resource in built:
        kubernetes_validate.validate(resource, "1.34", strict=True)
    assert {resource["kind"] for resource in built} == {"ConfigMap", "CronJob", "Deployment", "Service"}
    # Nothing is forgotten until the user asks.
    assert [each["spec"]["suspend"] for each in built if each["kind"] == "CronJob"] == [True]

    def selected(selector):
        deployments = [each for each in built if each["kind"] == "Deployment"]
        labels = {
            each["metadata"]["name"]: each["spec"]["template"]["metadata"]["labels"] for each in deployments
        }
        return {name for name, own in labels.items() if selector.items() <= own.items()}

    assert {
        each["metadata"]["name"]: selected(each["spec"]["selector"])
        for each in built
        if each["kind"] == "Service"
    } == {
        "streamrank": {"streamrank-gateway"},
        "streamrank-metrics": {"streamrank-gateway", "streamrank-worker"},
    }


def test_promtool_accepts_the_configuration_and_the_dashboards_queries(tmp_path):
    output_of(tool("promtool"), "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yml")
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    output_of(tool("promtool"), "check", "rules", tmp_path / "rules.yml")


def test_each_alert_fires_at_its_own_fault_and_at_no_other(tmp_path):
    healthy = {
        'up{job="streamrank"}': "1x40",
        'streamrank_lag_records{partition="0"}': "100x40",
        'streamrank_http_requests_total{route="readyz",status="503"}': "3x40",
        'streamrank_http_requests_total{route="post_events",status="200"}': "0+100x40",
        'streamrank_http_requests_total{route="post_events",status="503"}': "0+1x40",
        'streamrank_fit_seconds_bucket{le="20.0"}': "0+10x40",
        'streamrank_fit_seconds_bucket{le="60.0"}': "0+10x40",
        'streamrank_fit_seconds_bucket{le="+Inf"}': "0+10x40",
        "streamrank_fit_failures_total": "1x40",
        "streamrank_rejects_total": "5x40",
        "streamrank_repairs_total": "0x20 1x19",
    }
    faults = {
        "StreamrankDown": {'up{job="streamrank"}': "0x40"},
        "StreamrankNoWorker": {'streamrank_lag_records{partition="0"}': "100 stale"},
        "StreamrankNotReady": {'streamrank_http_requests_total{route="readyz",status="503"}': "0+12x40"},
        "StreamrankLagging": {'streamrank_lag_records{partition="0"}': "50000x40"},
        "StreamrankFitFailing": {"streamrank_fit_failures_total": "0x20 1x19"},
        "StreamrankSlowFits": {'streamrank_fit_seconds_bucket{le="20.0"}': "0x40"},
        "StreamrankRejecting": {"streamrank_rejects_total": "0x20 1x19"},
        "StreamrankSecondWriter": {"streamrank_repairs_total": "0+2x40"},
        "StreamrankHttpErrors": {
            'streamrank_http_requests_total{route="post_events",status="503"}': "0+50x40"
        },
    }
    assert faults.keys() == alerts().keys()

    def case(series, *firing):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": samples}],
        }

    cases = [case(healthy), *(case(healthy | fault, name) for name, fault in faults.items())]
    plan = {"rule_files": [str(DEPLOY / "prometheus" / "alerts.yml")], "tests": cases}
    (tmp_path / "plan.yml").write_text(yaml.safe_dump(plan))
    output_of(tool("promtool"), "test", "rules", tmp_path / "plan.yml")


def test_the_manual_names_every_variable_of_the_log_and_the_processor():
    kafka = ("PROTOCOL", *address._TLS_SETTINGS, *address._SASL_SETTINGS)
    for name in (*Tuning.__struct_encode_fields__, *(f"STREAMRANK_KAFKA_{each}" for each in kafka)):
        assert f"`{name}`" in OPERATIONS
