import asyncio
import logging
import re
import stat
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from watcherd.clock import utc_now
from watcherd.config.sections.http import HttpConfig
from watcherd.operations.access import tokens
from watcherd.operations.overview.console import read_token, rotate_token
from watcherd.web.server import serving

PUBLIC = {"/health", "/status", "/metrics", "/ready/{app}/{date}", "/sign-in", "/static"}
EXAMPLES = {"watcher": "shop", "app": "web", "date": "2026-03-01", "id": "1", "process": "event"}
PAUSE = "/api/watchers/shop/pause"


async def sign_in(client, site):
    """Moves the link's token to the query, as a client that runs no scripts must."""
    link = urlsplit(await asyncio.to_thread(site.do, "console"))
    assert link.query == ""
    return await client.get(f"{link.path}?{link.fragment}".strip(), allow_redirects=False)


@pytest.mark.parametrize(
    "headers",
    [
        {"Accept": "text/html"},
        {"Authorization": "Bearer "},
        {"Authorization": "Bearer wröng"},
        {"Cookie": "watcherd-PORT=99999999999.00"},
    ],
)
async def test_every_route_but_the_public_ones_is_refused(connect, site, headers):
    client, walked = await connect(token=False), set()
    headers = {name: value.replace("PORT", str(site.port)) for name, value in headers.items()}
    for route in client.app.router.routes():
        pattern = route.resource.canonical
        path = re.sub(r"{(\w+)}", lambda found: EXAMPLES.get(found[1], "aa_tb_event"), pattern)
        path = "/static/base.css" if pattern == "/static" else path
        reply = await client.request(route.method, path, headers=headers, allow_redirects=False)
        assert (reply.status == 401) == (pattern not in PUBLIC), (route.method, path)
        walked.add(pattern)
    assert walked > PUBLIC | {"/", "/api/runs", "/apps/{app}/mapping.csv"}
    assert (await client.get("/nothing")).status == 401


async def test_the_link_is_exchanged_for_a_cookie_that_hides_the_token(connect, site):
    client = await connect(token=False)
    reply = await sign_in(client, site)

    assert (reply.status, reply.headers["Location"]) == (303, "/")
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    [cookie] = reply.cookies.values()
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
    assert read_token(site.workspace) not in cookie.value
    assert stat.S_IMODE((site.folder / "state/token").stat().st_mode) == 0o600
    page = await client.get("/")
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]


async def test_a_sign_in_ends_with_time_a_new_token_or_signing_out(connect, site, monkeypatch):
    client = await connect(token=False)
    with monkeypatch.context() as earlier:
        earlier.setattr(tokens, "utc_now", lambda: utc_now() - timedelta(days=31))
        await sign_in(client, site)
        assert (await client.get("/")).status == 200
    assert (await client.get("/")).status == 401
    await sign_in(client, site)
    rotate_token(site.workspace)
    assert (await client.get("/")).status == 401
    other = await connect(token=False)
    await sign_in(other, site)
    [cookie] = (await sign_in(client, site)).cookies.values()
    copy = {"Cookie": f"{cookie.key}={cookie.value}"}
    copier = await connect(token=False)
    assert (await copier.get("/", headers=copy)).status == 200
    await client.post("/sign-out")
    assert (await client.get("/")).status == 401
    assert (await copier.get("/", headers=copy)).status == 401
    assert (await other.get("/")).status == 200


@pytest.mark.parametrize(
    ("wanted", "given"), [("/runs?app=web",) * 2, ("//other.example", "/"), ("/\\other", "/")]
)
async def test_signing_in_leads_only_to_our_own_pages(connect, site, wanted, given):
    client, form = await connect(token=False), {"token": read_token(site.workspace), "next": wanted}
    reply = await client.post("/sign-in", data=form, allow_redirects=False)
    assert reply.headers["Location"] == given


async def test_an_emptied_token_file_lets_no_one_in(connect, site):
    client = await connect(token=False)
    (site.folder / "state/token").write_text("\n")
    reply = await client.get("/api/watchers", headers={"Authorization": "Bearer "})
    assert reply.status == 409
    assert "--rotate" in (await reply.json())["error"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
async def test_another_site_cannot_act_for_a_signed_in_browser(connect, site, headers):
    client = await connect(token=False)
    await sign_in(client, site)
    assert (await client.post(PAUSE, headers=headers)).status == 403
    assert (await (await client.get("/api/watchers")).json())[0]["state"] == "active"
    own = {"Origin": str(client.make_url("/").origin())}
    assert (await client.post(PAUSE, headers=own)).status == 200


async def test_another_site_may_link_to_a_page_but_not_embed_it(connect):
    client = await connect()
    for destination, code in (("document", 200), ("iframe", 403), ("script", 403)):
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert (await client.get("/", headers=headers)).status == code


async def test_foreign_hosts_reach_only_the_open_routes(connect, site):
    site.settings["http"]["url"] = "https://Feeds.example.com/"
    client = await connect()
    for host, code in {
        "other.example": 403,
        "localhost.other.example:8480": 403,
        "127.0.0.1.other.example": 403,
        "feeds.example.com": 200,
        "localhost:9000": 200,
        "[::1]:8480": 200,
    }.items():
        for path in ("/", "/api/watchers", "/sign-in"):
            assert (await client.get(path, headers={"Host": host})).status == code, host
        for path in ("/health", "/status", "/metrics"):
            assert (await client.get(path, headers={"Host": host})).status == 200
    link = f"/sign-in?token={read_token(site.workspace)}"
    reply = await client.get(link, headers={"Host": "feeds.example.com"}, allow_redirects=False)
    assert "Secure" in reply.headers["Set-Cookie"]


async def test_the_token_reaches_no_log_even_in_a_malformed_request(site, caplog):
    workspace = site.workspace
    token = read_token(workspace)
    caplog.set_level(logging.DEBUG)
    async with serving(workspace, lambda: None):
        for ending, code in (("HTTP/1.1\r\nHost: localhost", b"303"), ("x HTTP/9", b"400")):
            reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
            writer.write(f"GET /sign-in?token={token} {ending}\r\n\r\n".encode())
            assert code in await reader.readline()
            writer.close()
    assert token not in caplog.text


def test_the_url_follows_listen_unless_it_is_set():
    assert HttpConfig().url == "http://127.0.0.1:8480"
    assert HttpConfig(listen="0.0.0.0:90").url == "http://127.0.0.1:90"
    with pytest.raises(ValueError, match="no path"):
        HttpConfig(url="https://example.com/watcherd")
