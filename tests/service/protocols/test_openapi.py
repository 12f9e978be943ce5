"""The OpenAPI document against a real server, which has keys and is written to."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
# The deadline cuts short the wait for a graph version that will never come.
HEADERS = {"Authorization": "Bearer write-secret", "Deadline-Ms": "50"}


@pytest.fixture(scope="module")
def document(guarded):
    return guarded.get("/openapi.json")


def test_refusal_for_a_key_is_documented_for_every_route(guarded, document):
    for result in schemathesis.openapi.from_dict(document).get_all_operations():
        operation = result.ok()
        path = operation.path.format(**(named := {"name": "genn", "version": 1, "id": "a"}))
        response = guarded.http.request(operation.method, path, headers={"Authorization": ""})
        operation.Case(path_parameters=named).validate_response(response, checks=CHECKS)


def test_every_example_works_and_is_answered_as_documented(guarded, document):
    schema, tried = schemathesis.openapi.from_dict(document), 0
    for path, methods in document["paths"].items():
        if "post" in methods:
            examples = methods["post"]["requestBody"]["content"]["application/json"]["examples"]
            for example in examples.values():
                url = path.format(name="teacher", version=1)
                response = guarded.http.post(url, json=example["value"]).raise_for_status()
                schema[path]["POST"].validate_response(response)
                tried += 1
    assert tried == 12


@pytest.mark.parametrize("mode", GenerationMode)
def test_schemathesis_finds_no_500_and_no_reply_outside_the_document(guarded, document, mode):
    statuses = set()
    for result in schemathesis.openapi.from_dict(document).get_all_operations():
        operation = result.ok()
        if mode.is_negative and not (operation.body or operation.query):
            continue

        @seed(0)
        @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(mode))
        def answers(case):
            response = case.call_and_validate(guarded.url, headers=HEADERS, checks=CHECKS)
            statuses.add(response.status_code)

        answers()
    assert 500 not in statuses
    assert statuses >= ({400, 422} if mode.is_negative else {200, 404})
