"""Generated requests, good and bad, against the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.web.site import entities, serving, won

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    """On a log of its own, since generated settings may name every board."""
    with serving("run", "--log", tmp_path_factory.mktemp("schema") / "log.db") as site:
        site.send([*entities("known", 4), won("known", "e000", "e001")])
        for name in "xy":
            site.http.post("/entities/", json={"name": name})
        found = schemathesis.openapi.from_url(f"{site.url}/openapi.json")
        found.config.generation.update(modes=list(GenerationMode))
        found.config.phases.update(phases=["fuzzing"])
        yield found


# The stream never ends.
schema = schemathesis.pytest.from_fixture("document").exclude(path_regex="/updates$")


@schema.parametrize()
@settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
def test_every_answer_is_as_documented(case):
    if "wait" in {parameter.name for parameter in case.operation.query}:
        case.query = {**(case.query or {}), "wait": 0}
    case.call_and_validate(checks=CHECKS)
    if "board" in (case.path_parameters or {}):
        case.path_parameters["board"] = "known"
        case.call_and_validate(checks=CHECKS)
