"""JSON Schemas and an AsyncAPI document, generated from the message classes."""

from typing import Any

from streamrank.schemas import asyncapi, messages


def documents() -> dict[str, dict[str, Any]]:
    """By their paths in the schemas folder."""
    return {**messages.files(), "asyncapi.json": asyncapi.document()}
