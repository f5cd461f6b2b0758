"""The manual's examples run and print what it shows, its links lead somewhere, and its reference is fresh.

A page's examples run in order, in a folder with stand-ins for the reader's files. Output stands under the
commands of a `console` block, or in a `text` block right after a Python one. `...` stands for what is left
out. A comment above a block says what else there is to know:

    data: NAME=PATH ...   It reads these recorded runs, under these names.
    needs: frameworks     It runs among the real frameworks, whose packages are installed already.
    status: N             Its command exits with this status.
    file: NAME            It is a file that later examples read.
    from: PATH            Its lines are from this example, which another suite runs.
    run by: PATH          It needs a server or an installation, and that test does the same with one.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import click
import pytest
import yaml
from click.testing import CliRunner

from files.traces import bare_requests, spans_of
from steadyspan.analysis.labels import read_labels
from steadyspan.cli import main
from steadyspan.patterns.diagnose import PATTERNS
from steadyspan.verdict import OUR_KEYS, STATES
from transcripts.writers import ClaudeCode

ROOT = Path(__file__).parents[1]
FOLDERS = "bench", "ckernels", "collector_config", "docs", "examples", "make", "processor", "semconv", "tests"
SOURCES = sorted([*ROOT.glob("*.*"), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*.*"))])
PAGES = {str(page.relative_to(ROOT)): page.read_text() for page in SOURCES if page.suffix == ".md"}
MAX_WORDS = 14_000
GENERATED = "<!-- Made by `make docs`."
BLOCK = re.compile(
    r"(?ms)^(?:<!-- ([a-z ]+): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
)


class Block(NamedTuple):
    page: str
    note: str
    value: str
    language: str
    text: str
    output: str

    def commands(self):
        """Each as its words, without variables, comments or `&`."""
        lines = {"sh": self.text.splitlines(), "console": re.findall(r"(?m)^\$ (.*)", self.text)}
        split = (shlex.split(line, comments=True) for line in lines.get(self.language, ()))
        return [[word for word in words if not re.match("[A-Z_]+=|&$", word)] for words in split if words]

    def shown(self):
        return re.sub(r"(?m)^\$ .*\n", "", self.text) if self.language == "console" else self.output


BLOCKS = [Block(page, *found) for page, text in PAGES.items() for found in BLOCK.findall(text)]


def noted(*notes):
    return [pytest.param(block, id=block.page) for block in BLOCKS if block.note in notes]


def assert_shows(printed, shown):
    parts = (".*".join(map(re.escape, line.split("..."))) + " *\n" for line in shown.splitlines())
    pattern = "".join("(?:.*\n)*?" if part == ".* *\n" else part for part in parts)
    assert re.search(f"(?m)^{pattern}", printed), f"The page shows:\n{shown}\nIt printed:\n{printed}"


def run_commands(block):
    """In this process, as starting Python for each would take many seconds in all."""
    printed = ""
    for program, *arguments in block.commands():
        assert program == "steadyspan"
        done = CliRunner().invoke(main, list(map(os.path.expanduser, arguments)), catch_exceptions=False)
        assert done.exit_code == (int(block.value) if block.note == "status" else 0), done.output
        printed += done.output
    assert_shows(printed, block.shown())


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("COLUMNS", raising=False)
    return tmp_path


def write(name, text):
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def readers_files(home):
    requests, session = bare_requests(), ClaudeCode().storm()
    traces = sorted({span["traceId"] for span in spans_of(requests)})
    outcomes = (f"{trace},{'failure' if index % 2 else 'success'}\n" for index, trace in enumerate(traces))
    write("export.json", json.dumps(requests))
    write("traces/runs.json", json.dumps(requests))
    write("labels.csv", "trace_id,outcome\n" + "".join(outcomes))
    write("~/.claude/projects/app/session.jsonl", "".join(json.dumps(row) + "\n" for row in session.rows))


RUN_HERE = [block for block in BLOCKS if block.note in ("", "status", "file")]


@pytest.mark.parametrize("page", sorted({b.page for b in RUN_HERE if b.commands() or b.language == "python"}))
def test_a_pages_examples_run_and_print_what_it_shows(page, readers_files):
    blocks = [block for block in RUN_HERE if block.page == page]
    for block in blocks:
        if block.note == "file":
            write(block.value, block.text)
        elif block.commands():
            run_commands(block)
    if python := [block for block in blocks if block.language == "python"]:
        program = "\n".join(block.text for block in python)
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        for block in python:
            assert_shows(done.stdout, block.shown())


@pytest.mark.slow
@pytest.mark.parametrize("block", noted("data"))
def test_an_example_on_recorded_runs_prints_what_is_shown(block, data, home):
    for name, path in (pair.split("=") for pair in block.value.split()):
        recorded, place = (ROOT / data / path).resolve(), Path(name).expanduser()
        if name.endswith("/") and recorded.is_file():
            place /= recorded.name
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(recorded)
    run_commands(block)


@pytest.mark.slow
@pytest.mark.parametrize("block", noted("needs"))
def test_an_example_with_a_real_framework_prints_what_is_shown(block):
    if "STEADYSPAN_TEST_CACHE" not in os.environ:
        pytest.skip("the packages are installed by `make test-docs`")
    python = Path(os.environ["STEADYSPAN_TEST_CACHE"], f"venv-{block.value}/bin/python")
    (_, _, *packages), (_, *arguments) = block.commands()
    installed = f"from importlib.metadata import version; list(map(version, {packages}))"
    subprocess.run([python, "-c", installed], check=True)
    assert_shows(subprocess.check_output([python, *arguments], cwd=ROOT, text=True), block.shown())


@pytest.mark.parametrize("block", noted("from"))
def test_an_excerpt_is_from_its_example(block):
    lines = {line.strip() for line in (ROOT / block.value).read_text().splitlines()}
    assert {line.strip() for line in block.text.splitlines()} <= lines


@pytest.mark.parametrize("block", noted("run by"))
def test_a_command_that_another_test_runs_has_real_options(block, readers_files):
    assert (ROOT / block.value).exists()
    write("traces.jsonl", "")
    write("findings.json", "")
    for program, *arguments in block.commands():
        if program == "steadyspan":
            main.get_command(click.Context(main), arguments[0]).make_context(arguments[0], arguments[1:])


def test_the_coding_agents_settings_are_those_that_are_run():
    programs = "tests/coding_agents/programs.py"
    shown = "".join(block.text for block in BLOCKS if block.value == programs)
    shown = re.sub(r"(?m)^(#.*|export )|http://127.0.0.1:14318", "", shown).replace("true", "")
    assert set(re.findall(r"[\w/.-]+", shown)) <= set(re.findall(r"[\w/.-]+", (ROOT / programs).read_text()))


def test_the_example_of_labels_can_be_read(home):
    (block,) = (block for block in BLOCKS if block.language == "csv")
    write(block.value, block.text)
    assert [label.failed for label in read_labels(block.value).values()] == [False, True]


def test_no_example_is_passed_over():
    """An indented block would be, and so would one in a language that nothing here runs."""
    fences = sum(len(re.findall("(?m)^ *```", text)) for text in PAGES.values())
    assert fences == sum(4 if block.output else 2 for block in BLOCKS)
    assert {block.language for block in BLOCKS if not block.note} <= {"sh", "console", "python", "text"}
    assert {block.note for block in BLOCKS} <= {"", "data", "needs", "status", "file", "from", "run by"}


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target.read_text()), f"{file}#{anchor}"


def test_the_pages_that_the_code_names_exist():
    kinds = {".py", ".c", ".h", ".yaml", ".yml", ".toml", ".cfg", ".mk", ".html", ".js"}
    files = (file for file in SOURCES if file.suffix in kinds and not file.name.startswith("test_"))
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named <= PAGES.keys()


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"CHANGELOG.md"}))
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/.-]+\.(?:py|c|h|css|cfg|yml)|\w+/[\w/.-]+\.(?:yaml|json|toml))`", PAGES[page])
    assert not [name for name in named if not any(str(file).endswith(f"/{name}") for file in SOURCES)]


def figures(page, pattern):
    """The numbers that stand where the pattern has an N."""
    found = re.search(pattern.replace("N", r"([\d.]+)"), " ".join(PAGES[page].replace("*", "").split()))
    return [float(number) for number in found.groups()]


@pytest.mark.parametrize(
    ("headline", "source"),
    [
        ("N% of `unstable` verdicts were right. It found N%", r"`unstable` \| N% \| N%"),
        ("N of the N that were set aside", "N of N stuck runs"),
        ("it flags N%", r"`unstable` \| \S+ \| \S+ \| N%"),
        ("it finds N% of stuck runs", r"Without content, precision is \S+ and recall N%"),
    ],
)
def test_the_readme_agrees_with_the_accuracy_page(headline, source):
    assert figures("README.md", headline) == pytest.approx(figures("docs/accuracy.md", source), rel=0.01)


def test_the_make_targets_that_are_named_exist():
    makefiles = "".join(file.read_text() for file in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    named = set(re.findall(r"`make ([\w-]+)", "".join(PAGES.values())))
    assert named <= set(re.findall(r"(?m)^([\w-]+):", makefiles))


def test_the_generated_pages_are_fresh(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")
    from generate import pages

    generated = {page: text for page, text in PAGES.items() if GENERATED in text}
    assert generated == {f"docs/reference/{name}": text for name, text in pages().items()}, "run `make docs`"


def test_the_hand_written_pages_are_short():
    assert sum(len(text.split()) for text in PAGES.values() if GENERATED not in text) < MAX_WORDS


def test_every_setting_is_described():
    assert not re.search(r"(?m)^\| `\w+` \| [^|]+ \|  \|", PAGES["docs/reference/settings.md"])


def test_the_registry_names_what_the_code_writes():
    registry = yaml.safe_load((ROOT / "semconv/registry/attributes.yaml").read_text())
    types = {attribute["key"]: attribute["type"] for attribute in registry["attributes"]}

    def values(key):
        return [member["value"] for member in types[key]["members"]]

    assert {key for key in types if not key.startswith("steadyspan.tree.")} == OUR_KEYS
    assert values("steadyspan.pattern") == [*PATTERNS, "healthy"]
    assert values("steadyspan.state") == list(STATES)
