"""A stand-in for Experience Platform, written from Adobe's API reference and guides.

It covers sign-in, batch ingestion, the catalog, diagnostics and the schema registry. Where the
reference is silent it takes the course that is hardest on a client: nothing is deduplicated, a
reverted batch stays active for a while, and a field that the schema lacks is an error.
"""

import json
import re
import secrets
import threading
import time
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

CLIENT_ID, SECRET, ORG, SANDBOX = "aep-client", "aep-secret-marker", "0A1B@AdobeOrg", "prod"
SCHEMA_ID = "https://ns.adobe.com/acme/schemas/5f1c"
EVENT_CLASS = "https://ns.adobe.com/xdm/context/experienceevent"
FILE_BYTES, BATCH_FILES, PROFILE_EVENT_BYTES = 256_000_000, 1500, 10_240
_CREATE = {"datasetId", "inputFormat", "externalId", "replay", "tags", "enableErrorDiagnostics"}
_CREATE |= {"partialIngestionPercent", "partialIngestionPercentage"}
_LIST = {"limit", "start", "dataSet", "tags", "status", "createdAfter", "orderBy", "properties"}
_INSTANT = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
_TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool}
_TYPES |= {"array": list, "object": dict}


class RefusalError(Exception):
    """Its arguments are a status and a text."""


def require(condition, status, text):
    if not condition:
        raise RefusalError(status, text)


def schema_of(leaves):
    """The resolved JSON Schema of an event class. A leaf is a type's name, or a JSON Schema."""
    root = {"type": "object", "properties": {}, "required": ["_id", "timestamp"]}
    identity = {"properties": {"id": {"type": "string"}, "primary": {"type": "boolean"}}}
    root["properties"]["identityMap"] = {
        "type": "object",
        "meta:xdmType": "map",
        "additionalProperties": {"type": "array", "items": {"type": "object", **identity}},
    }
    for path, leaf in ({"_id": "string", "timestamp": "date-time"} | leaves).items():
        node = root
        for step in path.split("."):
            node.setdefault("type", "object")
            node = node.setdefault("properties", {}).setdefault(step.removesuffix("[]"), {})
            if step.endswith("[]"):
                node["type"] = "array"
                node = node.setdefault("items", {})
        if leaf in ("date", "date-time"):
            leaf = {"type": "string", "format": leaf}
        node |= leaf if isinstance(leaf, dict) else {"type": leaf}
    return root | {"$id": SCHEMA_ID, "meta:class": EVENT_CLASS, "meta:tenantNamespace": "_acme"}


def faults(value, node, path=""):
    """Yields a code and a text for each way in which a value breaks its schema."""
    kind = node["type"]
    if not isinstance(value, _TYPES[kind]) or (isinstance(value, bool) and kind != "boolean"):
        yield "INGEST-1501-400", f"{path} cannot be converted to {kind}: {value}"
    elif kind == "object":
        for name in node.get("required", ()):
            if value.get(name) is None:
                yield "INGEST-1555-400", f"The required field {path}.{name} is missing"
        for name, inner in value.items():
            if child := node.get("properties", {}).get(name, node.get("additionalProperties")):
                yield from faults(inner, child, f"{path}.{name}")
            else:
                yield "INGEST-1205-400", f"The schema has no field {path}.{name}"
    elif kind == "array":
        for item in value:
            yield from faults(item, node["items"], path)
    elif value not in node.get("enum", [value]):
        yield "INGEST-1517-400", f"{path} is not one of its values: {value}"
    elif node.get("format") == "date-time" and not re.fullmatch(_INSTANT, value):
        yield "INGEST-1519-400", f"{path} is not a date-time: {value}"


@dataclass
class Batch:
    record: dict
    dataset: str
    percent: float = 0
    files: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    row_errors: list = field(default_factory=list)
    is_completed: bool = False
    coming: deque = field(default_factory=deque)  # its next statuses, one for each look

    @property
    def status(self):
        return self.record["status"]


class StandIn:
    def __init__(self, schema):
        self.schema = schema
        self.descriptors = []
        self.datasets = {"d1": False, "d2": True}  # whether each is enabled for profile
        self.batches = {}
        self.profile = {}  # by `_id`: no revert takes an event out of it
        self.billed = Counter()  # rows ever ingested, by dataset
        self.twice = set()  # each `_id` that a dataset has held twice, if only for a moment
        self.calls = []  # the kind of each
        self.tokens = set()
        self.way = ["loaded", "staging"]  # the statuses before a batch's last
        self.outcomes = deque()  # last statuses that are forced on the next batches
        self.is_frozen = False  # no batch moves on
        self.is_lagging = False  # the catalog shows no batch
        # By kind of call: a status to refuse the next one with, or "lost" to lose its reply.
        self.mishaps = {}
        self._lock = threading.Lock()

    @property
    def connection(self):
        return {
            "type": "adobe_platform",
            "client_id": CLIENT_ID,
            "client_secret": "${AEP_SECRET}",
            "org_id": ORG,
            "sandbox": SANDBOX,
            "token_url": f"{self.url}/ims/token/v3",
            "api_url": self.url,
        }

    def live(self, dataset="d1"):
        batches = (one for one in self.batches.values() if one.dataset == dataset)
        return [event for one in batches if one.status == "success" for event in one.events]

    def statuses(self, dataset="d1"):
        return [one.status for one in self.batches.values() if one.dataset == dataset]

    def finish(self):
        """Lets time pass, until no batch moves any more."""
        for batch in self.batches.values():
            while batch.coming:
                self._move(batch)

    @contextmanager
    def serving(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with stand_in._lock:
                    status, reply = stand_in._answer(self.command, self.path, self.headers, body)
                if status is None:
                    self.close_connection = True
                    return
                content = json.dumps(reply).encode() if isinstance(reply, dict) else reply or b""
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()

    def _answer(self, method, target, headers, body):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        routes = {
            "POST /ims/token/v3": self._token,
            "POST /import/batches": self._create,
            "PUT /import/batches/([^/]+)/datasets/([^/]+)/files/(.+)": self._upload,
            "POST /import/batches/([^/]+)": self._signal,
            "GET /catalog/batches/([^/]+)": self._batch,
            "GET /catalog/batches": self._list,
            "GET /export/batches/([^/]+)/meta": self._meta,
            "GET /catalog/dataSets/([^/]+)": self._dataset,
            "GET /schemaregistry/tenant/schemas/([^/]+)": self._schema,
            "GET /schemaregistry/tenant/descriptors": self._descriptors,
        }
        try:
            require(len(target) <= 2000, 414, "The URL is too long")
            for route, handler in routes.items():
                pattern = route if "ims" in route else route.replace(" ", " /data/foundation")
                if found := re.fullmatch(pattern, f"{method} {url.path}"):
                    kind = query.get("action", handler.__name__.lstrip("_")).lower()
                    self.calls.append(kind)
                    mishap = self.mishaps[kind].pop(0) if self.mishaps.get(kind) else None
                    require(
                        mishap in (None, "lost"), mishap, f"Planted: {headers['Authorization']}"
                    )
                    if kind != "token":
                        self._admit(headers)
                    reply = handler(headers, query, body, *map(unquote, found.groups()))
                    return (None, None) if mishap else reply
            raise RefusalError(404, "No such path")
        except RefusalError as refusal:
            return refusal.args[0], {"status": refusal.args[0], "title": refusal.args[1]}

    def _admit(self, headers):
        require(headers["x-api-key"] == CLIENT_ID, 403, "Api Key is invalid")
        tokens = {f"Bearer {token}" for token in self.tokens}
        require(headers["Authorization"] in tokens, 401, "Oauth token is not valid")
        require(headers["x-gw-ims-org-id"] == ORG, 403, "Profile is not valid")
        require(headers["x-sandbox-name"] == SANDBOX, 403, "No such sandbox")

    def _token(self, headers, query, body):
        form = dict(parse_qsl(body.decode()))
        given = [form.get(key) for key in ("grant_type", "client_id", "client_secret")]
        is_known = given == ["client_credentials", CLIENT_ID, SECRET] and form.get("scope")
        require(is_known, 400, f"invalid_client {form.get('client_secret')}")
        self.tokens.add(token := f"token-marker-{secrets.token_hex()}")
        return 200, {"access_token": token, "token_type": "bearer", "expires_in": 86399}

    def _create(self, headers, query, body):
        require(headers["Content-Type"] == "application/json", 415, "Not JSON")
        asked = json.loads(body)
        require({"datasetId", "inputFormat"} <= asked.keys() <= _CREATE, 400, "Malformed")
        require(asked["datasetId"] in self.datasets, 404, "No such dataset")
        require(asked["inputFormat"] == {"format": "json"}, 400, "Only JSON lines are served")
        for name, values in asked.get("tags", {}).items():
            is_text = isinstance(values, list) and all(isinstance(one, str) for one in values)
            require(is_text and not name.startswith("adobe"), 400, "Malformed tag")
        key = secrets.token_hex(13).upper()
        record = {
            "id": key,
            "imsOrg": ORG,
            "created": time.time_ns() // 1_000_000,
            "status": "loading",
            "relatedObjects": [{"type": "dataSet", "id": asked["datasetId"]}],
            "tags": asked.get("tags", {}),
        }
        percent = asked.get("partialIngestionPercent", 0)
        self.batches[key] = Batch(record, asked["datasetId"], percent)
        return 201, record

    def _known(self, key):
        require(key in self.batches, 404, "No such batch")
        return self.batches[key]

    def _upload(self, headers, query, body, key, dataset, name):
        batch = self._known(key)
        require(dataset == batch.dataset, 404, "No such dataset")
        require(headers["Content-Type"] == "application/octet-stream", 415, "Wrong media type")
        require(batch.status == "loading" and not batch.coming, 400, "The batch is closed")
        require(len(body) <= FILE_BYTES, 413, "Use the large file upload")
        status = 200 if name in batch.files else 201
        batch.files[name] = body
        return status, None

    def _signal(self, headers, query, body, key):
        batch, action = self._known(key), query.get("action", "").upper()
        if action == "COMPLETE":
            require(batch.is_completed or batch.status == "loading", 400, "The batch is closed")
            if not batch.is_completed:
                batch.is_completed = True
                batch.coming += [*self.way, self.outcomes.popleft() if self.outcomes else "success"]
        elif action == "ABORT":
            require(batch.status == "loading" and not batch.is_completed, 400, "It is loaded")
            batch.record["status"] = "aborted"
        else:
            require(action == "REVERT" and batch.status == "success", 400, "It is not active")
            batch.coming = batch.coming or deque([*["success"] * bool(self.way), "inactive"])
        return 200, None

    def _move(self, batch):
        status = batch.coming.popleft()
        if status == "success" and batch.status != "success":
            status = self._ingest(batch)
        elif status == "failed":
            batch.record["errors"] = [{"code": "INGEST-1001-500", "description": "Planted"}]
        batch.record["status"] = status

    def _ingest(self, batch):
        if not (0 < len(batch.files) <= BATCH_FILES and all(batch.files.values())):
            batch.record["errors"] = [{"code": "106", "description": "Dataset file is empty."}]
            return "failed"
        lines = [line for file in batch.files.values() for line in file.splitlines()]
        good, errors = [], Counter()
        for line in lines:
            event = json.loads(line, parse_constant=lambda name: 1 / 0)
            fault = next(faults(event, self.schema), None)
            if self.datasets[batch.dataset] and len(line) > PROFILE_EVENT_BYTES:
                fault = "UPINGT-030075-400", "The event is over 10 KB"
            if fault:
                errors[fault[0]] += 1
                error = {"code": fault[0].split("-")[1], "message": fault[1]}
                batch.row_errors.append(event | {"_errors": [error]})
            else:
                good.append(event)
        batch.record["errors"] = [
            {"code": code, "description": "A field is not valid.", "recordCount": count}
            for code, count in errors.items()
        ]
        if errors.total() * 100 > batch.percent * len(lines):
            return "failed"
        batch.record["metrics"] = {
            "inputFileCount": len(batch.files),
            "inputRecordCount": len(lines),
            "outputRecordCount": len(good),
            "failedRecordCount": errors.total(),
        }
        held = Counter(event["_id"] for event in (*self.live(batch.dataset), *good))
        self.twice |= {key for key, count in held.items() if count > 1}
        batch.events = good
        self.billed[batch.dataset] += len(good)
        if self.datasets[batch.dataset]:
            self.profile = {event["_id"]: event for event in good} | self.profile
        return "success"

    def _batch(self, headers, query, body, key):
        batch = self._known(key)
        require(not self.is_lagging, 404, "No such batch")
        if batch.coming and not self.is_frozen:
            self._move(batch)
        return 200, {key: batch.record}

    def _list(self, headers, query, body):
        start, limit = int(query.get("start", 0)), int(query.get("limit", 20))
        require(query.keys() <= _LIST and 1 <= limit <= 100, 400, "Malformed")
        tags = [pair.split(":", 1) for pair in query.get("tags", "").split(",") if pair]
        found = [
            one.record
            for one in self.batches.values()
            if not self.is_lagging
            and query.get("dataSet", one.dataset) == one.dataset
            and one.record["created"] > int(query.get("createdAfter", 0))
            and all(value in one.record["tags"].get(name, ()) for name, value in tags)
        ]
        found = found if query.get("orderBy") == "asc:created" else found[::-1]
        return 200, {one["id"]: one for one in found[start : start + limit]}

    def _meta(self, headers, query, body, key):
        rows, name = self._known(key).row_errors, "conversion_errors_0.json"
        require(rows and query["path"] in ("row_errors", f"row_errors/{name}"), 404, "No such path")
        if query["path"] == "row_errors":
            return 200, {"data": [{"name": name}], "_page": {"limit": 100, "count": 1}}
        return 200, "".join(f"{json.dumps(row)}\n" for row in rows).encode()

    def _dataset(self, headers, query, body, key):
        require(key in self.datasets, 404, "No such dataset")
        kind = "application/vnd.adobe.xed-full+json;version=1"
        tags = {"unifiedProfile": ["enabled:true"]} if self.datasets[key] else {}
        return 200, {key: {"schemaRef": {"id": SCHEMA_ID, "contentType": kind}, "tags": tags}}

    def _schema(self, headers, query, body, key):
        accepted = r"application/vnd\.adobe\.xed-full(-notext)?\+json; ?version=1"
        require(re.fullmatch(accepted, headers["Accept"]), 406, "Give a form and a version")
        require(key == SCHEMA_ID, 404, "No such schema")
        return 200, self.schema

    def _descriptors(self, headers, query, body):
        """Two to a page, where the registry has up to 300."""
        require(headers["Accept"] == "application/vnd.adobe.xdm-v2+json", 406, "Wrong form")
        require("start" not in query or "orderby" in query, 400, "start needs orderby")
        name, _, value = query.get("property", "").partition("==")
        found = [one for one in self.descriptors if not name or one.get(name) == value]
        start = int(query.get("start", 0))
        following = str(start + 2) if found[start + 2 :] else None
        return 200, {"results": found[start : start + 2], "_page": {"next": following}}
