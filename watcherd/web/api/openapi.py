"""Builds the API's OpenAPI description from the endpoints' own types."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from watcherd.web.api.endpoints import Endpoint
from watcherd.web.readers import ROUTES

Schema = dict[str, Any]

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_FAILURES = (
    "400: a wrong request. 401: no valid token. 403: not for this role, host or site."
    " 404: no such thing."
    " 409: the operation failed. 413: too large. 429: too many previews or reports."
    " 503: the state is unusable."
)


def document(endpoints: Sequence[Endpoint]) -> Schema:
    replies, shared = TypeAdapter.json_schemas(
        [(one, "serialization", TypeAdapter(one.reply)) for one in endpoints],
        ref_template="#/components/schemas/{model}",
    )
    paths: Schema = {}
    for one in endpoints:
        operation = _operation(one, replies[one, "serialization"])
        paths.setdefault(one.path, {})[one.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "watcherd", "version": version("watcherd")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Failure": {"description": _FAILURES, "content": _json(_ERROR)}},
            "schemas": shared["$defs"],
        },
    }


def _operation(endpoint: Endpoint, reply: Schema) -> Schema:
    schema = endpoint.arguments.model_json_schema()
    fields, required = schema["properties"], schema.get("required", [])
    in_path = [name for name in fields if f"{{{name}}}" in endpoint.path]
    in_body = [name for name in fields if name not in in_path and endpoint.method != "GET"]
    operation: Schema = {
        "operationId": endpoint.function.__name__,
        "summary": inspect.getdoc(endpoint.function),
        "x-role": "read" if endpoint.method == "GET" and endpoint.path in ROUTES else "full",
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in in_path or name in required,
                "schema": field,
            }
            for name, field in fields.items()
            if name not in in_body
        ],
        "responses": {
            "200": {"description": "Done.", "content": _json(reply)},
            "default": {"$ref": "#/components/responses/Failure"},
        },
    }
    if in_body:
        body = {
            "type": "object",
            "properties": {name: fields[name] for name in in_body},
            "required": [name for name in in_body if name in required],
            "additionalProperties": False,
        }
        operation["requestBody"] = {"required": bool(body["required"]), "content": _json(body)}
    return operation


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
