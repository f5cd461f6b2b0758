"""Takes the pictures of the HTML report. Run it with `make pictures`.

The arguments go to `steadyspan report` for the front page. Leave out `--content`, unless you may publish it.
The picture of one run comes from `steadyspan demo`, as does the front page if there are no arguments.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from steadyspan.cli import main

DOCS = Path(__file__).parent
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
WIDTH = 1240


def front_page(page: Page) -> None:
    problems = page.locator(".card").first.bounding_box()
    height = problems["y"] + problems["height"] + 14
    page.screenshot(path=DOCS / "report.png", clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


def one_run(page: Page) -> None:
    page.locator("#runs tbody tr", has_text="retry_storm").click()
    page.wait_for_selector(".chart .alarm text")
    run, story = (page.locator(part).bounding_box() for part in ("#run", "#story"))
    clip = run | {"height": story["y"] + story["height"] - run["y"] + 8}
    style = "dialog { border-radius: 0 } :focus-visible { outline: 0 !important }"
    page.screenshot(path=DOCS / "run.png", clip=clip, style=style)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        main(["demo", "-o", f"{folder}/demo.jsonl"], standalone_mode=False)
        demo = [f"{folder}/demo.jsonl", "--content"]
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for take, arguments in (front_page, sys.argv[1:] or demo), (one_run, demo):
            report = Path(folder, "report.html")
            main(["report", *arguments, "-o", str(report)], standalone_mode=False)
            page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=1.5)
            page.goto(report.as_uri())
            take(page)
