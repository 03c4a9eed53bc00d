"""Reports in a real browser."""

from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe


@contextmanager
def opened(browser, path="r.html", **options):
    """Fails on any console error, dialog or request."""
    page, faults, url = browser.new_page(**options), [], Path(path).absolute().as_uri()
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda sent: sent.url != url and sent.url[:5] != "data:" and faults.append(sent.url),
    )
    page.goto(url)
    yield page
    page.close()
    assert faults == []


def serious_violations(page):
    found = Axe().run(page).response["violations"]
    return [
        (each["id"], each["nodes"][0]["html"])
        for each in found
        if each["impact"] in ("serious", "critical")
    ]
