"""Generated requests, good and bad, against the OpenAPI document."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.web.site import entities, serving, won

EXAMPLES = 12
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_every_answer_is_as_documented(tmp_path):
    # A log of its own, since generated settings may name every board.
    with serving("run", "--log", tmp_path / "log.db") as site:
        site.send([*entities("known", 4), won("known", "e000", "e001")])
        for name in "xy":
            site.http.post("/entities/", json={"name": name})
        document = schemathesis.openapi.from_url(f"{site.url}/openapi.json")
        document.validate()
        # The stream never ends.
        operations = [each.ok() for each in document.exclude(path_regex="/updates$").get_all_operations()]
        assert len(operations) > 20
        for operation in operations:
            exercise(operation)


def exercise(operation):
    takes_input = any(operation.iter_parameters()) or operation.body
    modes = list(GenerationMode) if takes_input else [GenerationMode.POSITIVE]

    @given(strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def check(case):
        if "wait" in {parameter.name for parameter in operation.query}:
            case.query = {**(case.query or {}), "wait": 0}
        case.call_and_validate(checks=CHECKS)
        if "board" in (case.path_parameters or {}):
            case.path_parameters["board"] = "known"
            case.call_and_validate(checks=CHECKS)

    check()
