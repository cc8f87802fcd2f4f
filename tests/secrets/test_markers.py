"""A marker in every kind of secret, and a search for it in all that watcherd writes or answers."""

import base64
import json
import re
import ssl
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta
from html import escape
from urllib.parse import quote

import pytest
from aiohttp import web
from aiosmtpd.smtp import AuthResult
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.crashes.figures import only_in_full
from tests.crashes.stand_in import use_stand_in
from tests.support.mailbox import Mailbox
from tests.support.servers import KINDS
from tests.support.servers.running import self_signed, serving
from tests.support.site import free_port
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period

DAY = datetime.now(UTC).date() - timedelta(days=2)
SECRET_KEYS = {"secret_access_key", "session_token", "account_key", "sas_token", "password"}
SECRET_KEYS |= {"private_key", "passphrase", "delegation_token", "client_secret"}


class Markers:
    def __init__(self):
        self.planted = {}  # by name: what to look for

    def __call__(self, name):
        self.planted[name] = f"marker-{name}+7/Zq="
        return self.planted[name]

    def take_from(self, name, entry):
        for key in SECRET_KEYS & entry.keys():
            self.planted[f"{name}.{key}"] = max(entry[key].splitlines(), key=len)
        return entry

    def found_in(self, places):
        return sorted(
            f"{name} in {place}: {content[max(0, at - 200) : at + 60]}"
            for name, secret in self.planted.items()
            for spelling in {secret, quote(secret, ""), quote(secret), _base64(secret)}
            for place, content in places.items()
            if (at := content.find(spelling.rstrip("=").encode())) >= 0
        )


def _base64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def markers(site, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(site.folder))  # so that `check` starts no JVM either
    site.watcher |= {"frequency": "daily", "timezone": "UTC"}
    use_stand_in(site)
    return Markers()


def everything_shown(site, mailbox, receivers=()):
    """Runs the product, and gives the content of each place that no secret may reach."""
    once = site.program("watcherd", "--once", "--verbose")
    places = {"--once": once.stdout + once.stderr}
    commands = [["check"], ["status"], ["list", "--json"], ["runs", "--json"], ["logs", "1"]]
    for command in (*commands, ["notify", "--test"], ["deploy", "web", "--yes"]):
        reply = site.ctl(*command)
        assert "Usage:" not in reply.err, reply
        places[command[0]] = reply.out + reply.err
    token = site.do("console", "--token").strip()
    for name in site.settings["watchers"]:
        site.do("pause", name)
    site.start_daemon()
    places |= _crawl(site, token)
    site.close()

    places = {name: text.encode() for name, text in places.items()}
    for file in site.folder.rglob("*"):
        if (
            file.is_file()
            and file != site.config_file
            and file.read_bytes().strip() != token.encode()
        ):
            places[str(file.relative_to(site.folder))] = file.read_bytes()
    for n, message in enumerate(mailbox.messages):
        parts = [part.get_payload(decode=True) or b"" for part in message.walk()]
        places[f"email {n}"] = b"".join([bytes(message), *parts])
    for n, receiver in enumerate(receivers):
        places[f"channel {n}"] = b"".join(request.body for request in receiver.requests)
    assert {"state/watcherd.db", "state/runs/1/spec.json", "arguments", "/runs/1"} <= places.keys()
    return places, token


def _crawl(site, token):
    """Every page that a link leads to, with the API and the open routes."""
    api = json.loads(_get(site, "/api/openapi.json", token))["paths"]
    names = {"app": "web", "watcher": "shop", "id": "1", "date": str(DAY)}
    routes = [re.sub(r"{(\w+)}", lambda m: names.get(m[1], "x"), p) for p in api if "get" in api[p]]
    pages, unseen = {}, ["/", "/health", "/status", "/metrics", "/runs/1", *routes]
    while unseen:
        path = unseen.pop()
        if path not in pages and not re.search(r"/(static|days|tables)/|mapping|preview", path):
            pages[path] = _get(site, path, token)
            unseen += re.findall(r'href="(/[^"?#]*)"', pages[path])
    return pages


def _get(site, path, token):
    url, headers = f"http://127.0.0.1:{site.port}{path}", {"Authorization": f"Bearer {token}"}
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, headers=headers))
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return f"{reply.headers}{reply.read().decode()}".partition("\n\n")[2]


def assert_none_leaks(markers, places, token, record_property):
    markers.planted["the console's token"] = token
    record_property("secrets: planted", len(markers.planted))
    record_property("secrets: files, messages and replies searched", len(places))
    markers.planted["an assertion signed with a Google key"] = "eyJ0eXAiOiAiSldU"
    leaks = markers.found_in(places)
    record_property("secrets: leaks", len(leaks))
    assert not leaks, "\n".join(leaks)


async def refuse_and_quote_the_request(request):
    """As S3 does with a session token, and WebHDFS with a delegation token."""
    secrets = [v for k, v in request.headers.items() if re.search("token|auth", k, re.IGNORECASE)]
    said = f"Refused: {secrets} {request.path_qs} {(await request.text())[:300]}"
    if "Action=AssumeRole" in said:
        error = f"<Error><Code>AccessDenied</Code><Message>{escape(said)}</Message></Error>"
        return web.Response(status=403, text=f"<ErrorResponse>{error}</ErrorResponse>")
    if "x-amz-content-sha256" in request.headers or "x-ms-version" in request.headers:
        body = f"<Error><Code>AccessDenied</Code><Message>{escape(said)}</Message></Error>"
        return web.Response(status=403, text=body, content_type="application/xml")
    words = dict.fromkeys(("message", "error", "error_description"), said)
    return web.json_response(words | {"RemoteException": words}, status=403)


def google_key(markers, name, token_url):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    markers.planted[name] = pem.decode().splitlines()[9]
    key = {"type": "service_account", "client_email": "a@example.com", "project_id": "p"}
    return json.dumps(key | {"private_key": pem.decode(), "token_uri": token_url})


@pytest.fixture
def tls(tmp_path_factory, monkeypatch):
    """For a server that the programs trust: Azure's client signs in only over TLS."""
    certificate, key = self_signed(tmp_path_factory.mktemp("tls"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    return context


def failing_connections(markers, port, tls_url):
    url, at = f"http://127.0.0.1:{port}", {"host": "127.0.0.1", "port": port}

    def aws(name):
        keys = {key: markers(f"{name}.{key}") for key in ("secret_access_key", "session_token")}
        return {"type": name, "region": "us-east-1", "endpoint": url, "access_key_id": "id"} | keys

    def role(name):
        arn = "arn:aws:iam::123456789012:role/r"
        return aws(name) | {"role_arn": arn, "external_id": markers(f"{name}.external_id")}

    principal = {"tenant_id": "t", "client_id": "c", "endpoint": f"{tls_url}/acct"}
    azure = {"type": "azure", "account": "acct", "container": "c", "endpoint": f"{url}/acct"}
    sources = {
        "s3": aws("s3") | {"bucket": "b"},
        "s3_role": role("s3") | {"bucket": "b"},
        "gcs": {"type": "gcs", "bucket": "b", "endpoint": url},
        "azure_principal": azure | principal | {"client_secret": markers("azure.client_secret")},
        "azure_key": azure | {"account_key": _base64(markers("azure.account_key"))},
        "azure_sas": azure | {"sas_token": f"sv=1&sig={quote(markers('azure.sas_token'), '')}"},
        "sftp": {"type": "sftp", "username": "u", "password": markers("sftp.password")} | at,
        "sftp_key": {"type": "sftp", "username": "u", "private_key": markers("sftp.key")} | at,
        "ftp": {"type": "ftp", "username": "u", "password": markers("ftp.password")} | at,
        "hdfs": {"type": "hdfs", "name_nodes": url, "delegation_token": markers("hdfs.token")},
    }
    sources["gcs"]["service_account_key"] = google_key(markers, "gcs.key", url)
    sources["sftp_key"]["passphrase"] = markers("sftp.passphrase")
    for name in ("sftp", "sftp_key"):
        sources[name] |= {"verify": False, "timeout": "1s"}
    sources["ftp"]["timeout"] = "1s"  # a web server never greets
    targets = {
        "postgres": {"type": "postgres", "database": "d", "username": "u"} | at,
        "redshift": aws("redshift") | {"workgroup": "w", "database": "d"},
        "glue": aws("glue"),
        "glue_role": role("glue"),
        "bigquery": {"type": "bigquery", "project": "p", "endpoint": url},
    }
    targets["postgres"]["password"] = markers("postgres.password")
    targets["bigquery"]["service_account_key"] = google_key(markers, "bigquery.key", url)
    adobe = {"type": "adobe_api", "client_id": "id", "token_url": url, "api_url": url}
    targets["aep"] = adobe | {"type": "adobe_platform", "org_id": "o@AdobeOrg", "sandbox": "prod"}
    targets["aep"]["client_secret"] = markers("aep.client_secret")
    adobe["client_secret"] = markers("adobe.client_secret")
    return {n: one | {"retries": 0} for n, one in sources.items()}, targets, adobe


def channels_at(markers, url):
    return {
        "slack": {"type": "slack", "url": f"{url}/services/{markers('slack.url')}"},
        "hook": {"type": "webhook", "url": f"{url}?key={quote(markers('webhook.url'), '')}"}
        | {"secret": markers("webhook.secret")},
        "pager": {"type": "pagerduty", "url": url, "routing_key": markers("pagerduty.key")},
    }


@pytest.fixture
def signed_in_mailbox(site, markers):
    """It takes a login, until `refuses` is set."""

    def authenticate(server, session, envelope, mechanism, login):
        refusal = f"535 wrong password {login.password.decode()}"
        return AuthResult(
            success=not mailbox.refuses, handled=False, message=mailbox.refuses and refusal
        )

    mailbox = Mailbox(authenticator=authenticate, auth_require_tls=False)
    mailbox.refuses = None
    mailbox.start()
    login = {"username": "watcherd", "password": markers("smtp.password")}
    site.settings["email"] = mailbox.settings | login
    yield mailbox
    mailbox.stop()


@pytest.mark.parametrize("server", ["quoting", pytest.param("absent", marks=only_in_full)])
def test_no_secret_leaks_when_every_server_fails(
    site,
    markers,
    signed_in_mailbox,
    servers,
    remote_path,
    server,
    tls,
    monkeypatch,
    record_property,
):
    refuse = refuse_and_quote_the_request
    with serving(refuse) as port, serving(refuse, tls) as tls_port:
        port, tls_port = (port, tls_port) if server == "quoting" else (free_port(), free_port())
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", tls_url := f"https://127.0.0.1:{tls_port}")
        sources, targets, adobe = failing_connections(markers, port, tls_url)
        bucket = markers.take_from("store", servers("s3").entry)
        site.settings["connections"] |= sources | targets | {"adobe": adobe, "bucket": bucket}
        site.settings["stores"]["lake"] = {"connection": "bucket", "location": remote_path}
        site.settings["watchers"] |= {n: site.watcher | {"connection": n} for n in sources}
        site.settings["alerts"] = channels_at(markers, f"http://127.0.0.1:{port}")
        site.app |= {name: {"enabled": False} for name in ("product", "session", "visitor")}
        site.app["audit"] = {"connection": "adobe"}
        site.app["publish"] = {
            n: {"connection": n, "schema": "s", "tables": "event"} for n in targets
        }
        site.app["connector"] = {}
        site.app["publish"]["aep"] = {"connection": "aep", "dataset": "d1", "since": DAY}
        signed_in_mailbox.refuses = server == "absent" or None
        site.deliver(Period(DAY))
        places, token = everything_shown(site, signed_in_mailbox)

    reports = [*site.json("list"), *site.json("runs")[-1]["steps"]]
    errors = {one["name"]: one["error"] for one in reports if one["error"]}
    assert errors.keys() == {*sources, "audit", *(f"publish:{name}" for name in targets)}
    if server == "quoting":  # the sign-in servers were reached, and did quote these
        assert "ExternalId=<secret>" in errors["s3_role"]
        assert "ExternalId=<secret>" in errors["publish:glue_role"]
        assert "client_secret=<secret>" in errors["azure_principal"]
        assert "client_secret=<secret>" in errors["publish:aep"]
    assert_none_leaks(markers, places, token, record_property)


@only_in_full
def test_no_secret_leaks_when_every_server_works(
    site, markers, signed_in_mailbox, servers, remote_path, channel, serve_adobe, record_property
):
    shop = Shop(DAY, days=1, timezone="UTC", hits_per_day=50, frequency="daily")
    shop.write(site.feed, shop.periods)
    connections = site.settings["connections"]
    for kind in KINDS[1:]:
        servers(kind).upload(site.feed, remote_path)
        connections[kind] = markers.take_from(kind, servers(kind).entry)
        site.settings["watchers"][kind] = site.watcher | {"connection": kind, "path": remote_path}
        site.settings["apps"][kind] = {"watcher": kind, "store": "lake", "prefix": kind}
    connections["adobe"] = markers.take_from("adobe", serve_adobe(shop).connection)
    connections["postgres"] = markers.take_from("postgres", servers("postgres").entry)
    site.app["audit"] = {"connection": "adobe"}
    schema = remote_path.replace("-", "_")
    site.app["publish"] = {"rds": {"connection": "postgres", "schema": schema, "tables": "visitor"}}
    receivers = [channel("slack"), channel("webhook", secret=markers("webhook.secret"))]
    channel("pagerduty", routing_key=markers("pagerduty.key"))
    for kind in ("slack", "webhook"):
        site.settings["alerts"][kind]["url"] += f"/{markers(f'{kind}.url')}"

    places, token = everything_shown(site, signed_in_mailbox, receivers)
    assert set(site.run_statuses()) == {"succeeded"}, places["--once"]
    assert signed_in_mailbox.messages and all(one.requests for one in receivers)
    assert_none_leaks(markers, places, token, record_property)


def test_the_search_finds_a_marker_in_each_spelling():
    markers = Markers()
    secret = markers("x")
    for spelling in (secret, quote(secret, ""), _base64(secret)):
        assert markers.found_in({"log": f"a {spelling} b".encode()})
