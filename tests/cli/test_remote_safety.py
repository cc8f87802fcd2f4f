"""Where `--url` sends a token, and what it says when it will not. Nothing leaves loopback."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import pytest

from tests.support.in_process import in_process
from tests.support.servers.running import self_signed
from tests.support.site import free_port

TOKEN = "watcherd_not-a-real-token"
GREETING = (200, {"version": version("watcherd")})


@pytest.fixture(scope="module", autouse=True)
def quick_commands():
    with in_process(None):
        yield


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """Lists the hosts that are looked up, as each connection's is. Any but loopback fails."""
    hosts, look_up = [], socket.getaddrinfo

    def only_loopback(host, *others, **options):
        hosts.append(host)
        assert host in ("127.0.0.1", "localhost")
        return look_up(host, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("WATCHERD_TOKEN", TOKEN)
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return hosts


@contextmanager
def answering(*replies, tls=None):
    """Yields the URL of a server that gives these replies in turn, and the requests it has had."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            code, body, *location = replies[len(seen)]
            seen.append(f"{self.requestline} {self.headers}")
            self.send_response(code)
            self.send_header("Location", "".join(location))
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_POST = do_CONNECT = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", seen
        server.shutdown()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://feeds.invalid:8480", "plain HTTP to another machine"),
        ("HTTP://192.0.2.1", "plain HTTP to another machine"),
        ("http://[2001:db8::1]:8480", "plain HTTP to another machine"),
        ("http://127.0.0.1.invalid", "plain HTTP to another machine"),
        ("http://localhost.invalid", "plain HTTP to another machine"),
        ("http://127.0.0.1@feeds.invalid", "no user, password"),
        ("https://me:secret@feeds.invalid", "no user, password"),
        ("http://127.0.0.1:8480/sign-in#token=secret", "no user, password"),
        ("feeds.invalid:8480", "--url is like"),
        ("http://127.0.0.1:secret", "--url is like"),
        ("ftp://127.0.0.1", "--url is like"),
        ("", "--url is like"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_connection(site, lookups, url, cause):
    reply = site.ctl("status", "--url", url)
    assert (reply.code, cause in reply.err, "secret" in reply.err, lookups) == (2, True, False, [])


def test_a_missing_token_and_a_local_command_are_explained(site, lookups, monkeypatch):
    reply = site.ctl("--url=http://127.0.0.1:1", "erase", "x")
    assert (reply.code, "`erase` needs the daemon's machine" in reply.err) == (2, True)
    for token in ("", "two\nsecret lines"):
        monkeypatch.setenv("WATCHERD_TOKEN", token)
        reply = site.ctl("--url=http://127.0.0.1:1", "status")
        assert (reply.code, "WATCHERD_TOKEN" in reply.err, "secret" in reply.err) == (
            2,
            True,
            False,
        )
    assert lookups == []


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([(200, {"version": "99.0.0"})], "is watcherd 99.0.0, and this is"),
        ([(404, {"error": "There is nothing at this address."})], "too old for --url"),
        ([(200, "<html>")], "is not a watcherd"),
        ([(502, "Bad Gateway")], "No daemon answers behind the proxy"),
        ([(401, "Sign in to the proxy")], "answered 401, and not as watcherd does"),
        ([GREETING, (200, {"other": 1})], "Install the same version"),
        ([GREETING, (504, "")], "may have taken the action"),
    ],
)
def test_an_answer_that_is_not_the_daemons_is_explained(site, replies, cause):
    with answering(*replies) as (url, seen):
        reply = site.ctl("--url", url, "pause", "shop")
    assert (reply.code, cause in reply.err, len(seen)) == (1, True, len(replies)), reply


def test_with_no_daemon_only_wait_tries_again(site):
    url = f"http://localhost:{free_port()}"
    absent = f"No daemon answers at {url}: Connection refused."
    reply = site.ctl("--url", url, "status")
    assert (reply.code, reply.err) == (1, f"{absent}\n")
    reply = site.ctl("--url", url, "wait", "web", "--date", "2026-03-01", "--timeout", "1s")
    assert (reply.code, reply.err) == (1, f"{absent} Waiting for it.\n{absent}\n")


def test_neither_a_redirect_nor_a_proxy_gets_the_token(site, monkeypatch):
    with answering((403, "")) as (other, theirs), answering((307, "", other)) as (url, ours):
        monkeypatch.setenv("http_proxy", other)
        monkeypatch.setenv("https_proxy", other)
        assert "follows no redirect" in site.ctl("--url", url, "status").err
        assert (TOKEN in ours[0], theirs) == (True, [])

        assert site.ctl("--url", "https://feeds.invalid", "status").code == 1
        [tunnel] = theirs
        assert (tunnel.startswith("CONNECT feeds.invalid:443"), TOKEN in tunnel) == (True, False)


def test_tls_is_verified_and_a_private_ca_can_be_named(site, tmp_path):
    certificate, key = self_signed(tmp_path)
    with answering(GREETING, (200, []), tls=(certificate, key)) as (url, seen):
        assert "is not trusted: self" in site.ctl("--url", url, "runs").err
        misnamed = url.replace("127.0.0.1", "localhost")
        assert "mismatch" in site.ctl("--url", misnamed, "--ca-file", certificate, "runs").err
        assert "no PEM certificate" in site.ctl("--url", url, "--ca-file", key, "runs").err
        assert seen == []
        assert site.do("--url", url, "runs", "--ca-file", certificate) == "No runs.\n"
    with answering() as (url, _):
        assert "needs a proxy" in site.ctl("--url", url.replace("http", "https"), "runs").err
