"""The system's Chromium, driven by Playwright, and a console for it to open."""

import asyncio
import os
import shutil
import threading
from contextlib import AsyncExitStack, contextmanager

import pytest

from watcherd.operations.overview.console import sign_in_link
from watcherd.web.server import serving

_OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Chromium is not on PATH. scripts/test-browser.sh installs it.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@contextmanager
def console_of(workspace):
    """Serves it from a thread, since Playwright takes this one's event loop."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    loop.run_until_complete(stack.enter_async_context(serving(workspace, lambda: None)))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def signed_in(workspace):
    """Yields a page of a new browser, on the console's overview."""
    from playwright.sync_api import expect

    with chromium() as browser:
        page = browser.new_page(base_url=workspace.config.http.url)
        expect.set_options(timeout=30_000)
        page.goto(sign_in_link(workspace), wait_until="commit")
        page.wait_for_url("/")
        yield page


@contextmanager
def watched(page):
    """Fails on any error in a script, breach of the page's policy, or planted script that ran.

    It accepts the browser's own questions, and lists their kinds in `page.questions`.
    """
    page.questions, errors = [], []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda said: "Security Policy" in said.text and errors.append(said.text),
        "dialog": lambda asked: (page.questions.append(asked.type), asked.accept()),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    has_run = page.evaluate("window.ran")
    page.goto("about:blank")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert (errors, has_run) == ([], None)
