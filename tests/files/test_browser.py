"""The HTML report in headless Chromium."""

import os
import re
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from files.traces import renumbered, request_of, rewritten, spans_of, with_secret
from steadyspan import Settings, analyze
from steadyspan.analysis.problems.joined import to_fix
from steadyspan.analysis.report import listing
from steadyspan.analysis.report.page import write_page
from steadyspan.analysis.report.survey import Survey
from steadyspan.inputs.files import Inputs

pytestmark = pytest.mark.slow
ROWS = "#runs tbody tr"


@pytest.fixture(scope="module")
def browser():
    quiet = [
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", *quiet])


@pytest.fixture
def show(browser, save, run, tmp_path):
    """Opens the report of some requests. The page must log nothing and fetch nothing."""
    faults, path, contexts = [], tmp_path / "report.html", []

    def open_report(requests, *options, at="", **device):
        if requests is not None:
            run("report", save(requests), "-o", path, *options)
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **device))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url)
        )
        page.goto(path.as_uri() + at)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert not faults


def trace_of(request):
    return spans_of([request])[0]["traceId"]


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_runs_can_be_filtered_sorted_and_paged(requests, show):
    page = show(requests + [renumbered(requests[1], number) for number in range(1, 30)])
    expect(page.locator(ROWS)).to_have_count(25)
    page.get_by_role("button", name="Next").click()
    expect(page.locator(ROWS)).to_have_count(9)
    page.get_by_role("button", name="Wasted").click()
    expect(page.locator(ROWS).first).to_contain_text("context_spiral")
    page.get_by_role("button", name="Wasted").click()
    expect(page.locator(ROWS).first).to_contain_text("healthy")
    page.get_by_label("Failed only").check()
    expect(page.locator("#count")).to_have_text("31 of 34")
    page.get_by_label("Search runs").fill("SUMMAR")
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(".problem", has_text="run_sql").first.get_by_role("link", name="30 runs").click()
    expect(page.locator("#count")).to_have_text("30 of 34")
    expect(page.get_by_label("Search runs")).to_have_value("")


def test_the_address_holds_the_view_through_reload_and_back(requests, show):
    page = show(requests)
    page.get_by_label("State", exact=True).select_option("unstable")
    page.get_by_role("button", name="Turns").click()
    page.get_by_label("Search runs").press_sequentially("anal")
    page.locator(ROWS).click()
    for shown in show(None, at="#" + page.url.partition("#")[2]), page:
        shown.reload()
        expect(shown.locator("#run-title")).to_contain_text("retry_storm")
        expect(shown.locator("#count")).to_have_text("1 of 5")
        expect(shown.locator("th[aria-sort=descending]")).to_have_text("Turns")
    page.go_back()
    expect(page.locator("#run")).to_be_hidden()
    page.go_back()  # All the letters of the search are one step.
    expect(page.locator("#count")).to_have_text("4 of 5")
    expect(page.get_by_label("Search runs")).to_have_value("")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("State", exact=True)).to_have_value("unstable")
    expect(page.locator(ROWS)).to_have_count(4)
    page.go_back()
    page.go_back()
    expect(page.get_by_label("State", exact=True)).to_have_value("")
    expect(page.locator(ROWS)).to_have_count(5)


def test_a_wrong_address_does_no_harm(requests, show):
    page = show(requests, at="#state=x&problem=99&sort=__proto__&page=-3&run=%3Cu%3E%&span=zz&nth=q")
    expect(page.locator("#run")).to_contain_text("lists no run with the id <u>%")
    page.get_by_role("button", name="Close").click()
    expect(page.locator(ROWS)).to_have_count(5)


def test_each_problem_opens_its_example_and_lists_its_runs(requests, show, save):
    requests += [renumbered(requests[2], number) for number in (1, 2)]
    page = show(requests)
    for place, problem in enumerate(to_fix(analyze(save(requests)).problems)):
        item = page.locator(".problem").nth(place)
        expect(item).to_contain_text(problem.suggestion)
        item.get_by_role("link", name="Example").click()
        expect(page.locator("#run")).to_contain_text(problem.example_trace_id)
        expect(page.locator("#run .reading")).to_contain_text(re.compile(rf"urn {problem.example_turn} "))
        page.keyboard.press("Escape")
        item.get_by_role("link", name=re.compile("runs?$")).click()
        expect(page.locator("#count")).to_have_text(f"{problem.runs} of 7")
    assert place >= 3


def test_a_healthy_run_opens_with_its_turns_and_tools(requests, show):
    page = show(requests, at=f"#run={trace_of(requests[0])}")
    expect(page.locator("#story")).to_contain_text("read_page ×20")
    expect(page.locator("#run .reading")).to_contain_text("Turn 1 · read_page")
    expect(page.locator("#run")).to_contain_text("could draw on token counts, tool calls")
    expect(page.locator("#run")).to_contain_text("--content shows each call")


def test_runs_that_share_a_trace_each_have_an_address(requests, show):
    other = [span | {"traceId": trace_of(requests[1])} for span in spans_of(requests[2:3])]
    page = show([requests[1], request_of(other)])
    for pattern in "retry_storm", "tool_loop":
        page.locator(ROWS, has_text=pattern).click()
        page.reload()
        expect(page.locator("#run-title")).to_contain_text(pattern)
        page.keyboard.press("Escape")
        page.locator(".problem", has_text=pattern).get_by_role("link", name="Example").click()
        expect(page.locator("#run-title")).to_contain_text(pattern)
        page.keyboard.press("Escape")


def test_search_takes_ids_as_they_are_pasted_whatever_the_filters(requests, show):
    page = show(requests, at="#state=stable")
    spans = spans_of(requests[1:2])
    trace, span, root = spans[0]["traceId"], spans[9]["spanId"], spans[-1]["spanId"]
    pasted = [f" 0x{trace.upper()} ", str(uuid.UUID(trace)), f'"{trace}",', trace[:8], f"0x{root}"]
    pasted += [f"traceparent: 00-{trace}-{root}-01", f"http://localhost:16686/trace/{trace}?x=1", span]
    for text in pasted:
        page.get_by_label("Search runs").fill("0123456789abcdef")
        expect(page.locator("#range")).to_have_text("No run matches.")
        page.get_by_label("Search runs").fill(text)
        expect(page.locator(ROWS)).to_have_text([re.compile("retry_storm")])
    page.keyboard.press("Enter")
    expect(page.locator("#run .reading")).to_contain_text("Turn 5 ")


def test_ids_are_copied_by_keyboard_and_by_button(requests, show):
    page = show(requests[1:2])
    page.locator(".trace").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#runs .copy")).to_have_text("Copied")
    assert clipboard(page) == trace_of(requests[1])
    expect(page.locator("#run")).to_be_hidden()
    page.locator(".trace").click()
    page.evaluate("() => { navigator.clipboard.writeText = undefined; }")  # As over plain HTTP.
    page.get_by_role("button", name="Copy span id").click()
    assert clipboard(page) == spans_of(requests[1:2])[-1]["spanId"]


def test_a_run_links_to_the_tracing_tool(requests, show, save, tmp_path):
    template = 'https://traces.example/x?left={"query":"{trace_id}"}&a=</script>'
    with (tmp_path / "report.html").open("w", encoding="utf-8") as out:
        write_page(Survey(Inputs([save(requests)]), Settings(), {}), Settings(), out, None, template)
    page = show(None, at=f"#run={trace_of(requests[1])}")
    link = page.get_by_role("link", name="Open the trace")
    expect(link).to_have_attribute("href", template.replace("{trace_id}", trace_of(requests[1])))


def test_the_keyboard_reaches_a_runs_chart_and_comes_back(requests, show):
    page = show(requests[1:2])
    example = page.get_by_role("link", name="Example").first
    for target in example, page.locator(".chart"):
        for _ in range(8):
            page.keyboard.press("Tab")
            if target.evaluate("node => node === document.activeElement"):
                break
        expect(target).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#run .reading")).to_contain_text("alarm")
    for key in "Home", *["ArrowRight"] * 3:
        page.keyboard.press(key)
    expect(page.locator("#run .reading")).to_contain_text(re.compile("Turn 4 · run_sql ✗ unavailable.*onset"))
    expect(page.locator("#story .chosen")).to_contain_text("the same call, the same error, 12 times")
    page.keyboard.press("Escape")
    expect(example).to_be_focused()


def test_each_agent_has_its_own_series_and_its_own_turns(requests, show):
    page = show(requests[4:])
    page.locator(ROWS).click()
    expect(page.locator(".legend .pattern")).to_have_text(["billing", "shipping"])
    expect(page.locator(".chart .bar")).to_have_count(2)
    expect(page.locator("#story .marks")).to_have_text("▲ onset at turn 2, alarm at turn 5")
    tick = page.locator(".numbers text", has_text="5").bounding_box()
    assert tick["x"] < page.locator(".alarm line").bounding_box()["x"] < tick["x"] + tick["width"]


def test_a_warning_wastes_nothing_and_a_missing_price_is_named(requests, show):
    page = show(rewritten([request_of(spans_of(requests[1:2])[:14])], "gpt-4o", "house-model"))
    cells = dict(zip(*(page.locator(f"#runs {tag}").all_inner_texts() for tag in ("th", "td")), strict=True))
    assert (cells["State"], cells["Wasted"], cells["Cost"]) == ("warning", "–", "no price")
    expect(page.locator("#patterns td").last).to_have_text(cells["In doubt"])


def test_a_full_page_says_what_it_left_out(requests, show, monkeypatch):
    monkeypatch.setattr(listing, "MAX_TABLE_BYTES", 6000)
    monkeypatch.setattr(listing, "MAX_BYTES", 12_000)
    monkeypatch.setattr(listing, "BLOCK_RUNS", 5)
    page = show([renumbered(requests[0], number) for number in range(1, 120)] + requests, at="#page=9")
    expect(page.locator("#cut")).to_contain_text(
        re.compile(r"room to list \d+, and for the turns of [1-4]?[05]\.")
    )
    page.locator(ROWS).last.click()
    expect(page.locator("#run")).to_contain_text("no room for this run's turns")


def test_the_theme_follows_the_system_until_it_is_switched(requests, show):
    page = show(requests)
    expect(page.locator("body")).to_have_css("background-color", light := "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.get_by_role("button", name="Light").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_names_and_quotes_stay_text(requests, show):
    name = "</script><u>'\"&lt;`x`"
    page = show(with_secret(rewritten(requests[1:2], "analyst", name), "<u>quoted</u><!--"), "--content")
    expect(page.locator(".problem .message").first).to_contain_text("<u>quoted")
    page.locator(ROWS, has_text=name).click()
    expect(page.locator("#run")).to_contain_text(f"agent {name}, tool run_sql")
    expect(page.locator("#story .failure.text")).to_contain_text("<u>quoted</u>")
    expect(page.locator("u")).to_have_count(0)


def test_a_page_without_runs_still_works(show):
    expect(show([]).locator("#range")).to_have_text("No run matches.")


def test_a_phone_can_read_everything(requests, show):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    page = show(rewritten(requests, "run_sql", "run_sql" + "_again" * 12), "--content", **phone)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator(ROWS, has_text="retry_storm").tap()
    chart = page.locator(".chart")
    expect(chart.locator(".alarm text")).to_be_attached()
    boxes = [label.bounding_box() for label in chart.locator("text").all()]
    assert all(box["height"] >= 11 and 0 <= box["x"] <= 390 - box["width"] for box in boxes)
    chart.tap(position={"x": 360, "y": 80})
    expect(page.locator("#run .reading")).to_contain_text("Turn 15")
    assert page.locator("#story .failure.text").bounding_box()["width"] > 300
    assert page.locator("#run").evaluate("node => node.scrollWidth") == 390
