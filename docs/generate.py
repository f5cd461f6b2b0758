"""Writes the generated pages of docs/reference/ from the code and its tables. Run it with `make docs`."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import click
import msgspec
import yaml
from sources import ROOT, Source, source

import steadyspan
from steadyspan import cli, settings
from steadyspan.analysis.inject.faults import FAULTS
from steadyspan.attribution.features import EXPLANATIONS
from steadyspan.dialects.envelopes import UNWRAPPERS
from steadyspan.dialects.logs import events
from steadyspan.dialects.outcome_table import load_outcomes
from steadyspan.dialects.table import built_in
from steadyspan.inputs.format import MAX_RECORD_BYTES
from steadyspan.inputs.formats import FORMATS
from steadyspan.metrics.runs import MAX_NAMES, MAX_SERIES
from steadyspan.patterns.diagnose import PATTERNS
from steadyspan.patterns.retry_storm import ADVICE
from steadyspan.patterns.stretches import Rule

FOLDER = ROOT / "docs/reference"
MARK = "<!-- Made by `make docs`. Edit the source that docs/generate.py reads. -->"

Blocks = Iterator[str]


def table(heads: str, rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    names = heads.split(", ")
    return "\n".join([line(names), "|" + "---|" * len(names), *map(line, rows)])


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def read_yaml(path: str) -> Any:
    return yaml.safe_load((ROOT / path).read_text())


def meaning(entry: dict[str, Any]) -> str:
    return f"{entry.get('brief', '')} {entry.get('note', '')}"


def declared() -> dict[str, dict[str, Any]]:
    return {entry["key"]: entry for entry in read_yaml("semconv/registry/attributes.yaml")["attributes"]}


def briefs(key: str) -> dict[str, str]:
    return {member["value"]: member.get("brief", "") for member in declared()[key]["type"]["members"]}


def source_of(thing: Any) -> Source:
    return source(inspect.getfile(thing))


def fields(of: Source) -> str:
    rows = ((code(one.name), code(ast.unparse(one.node.annotation)), one.comment) for one in of.fields())
    return table("Field, Type, Meaning", rows)


def values(head: str, of: Source) -> str:
    return table(f"{head}, Meaning", ((code(*names), comment) for names, comment in of.values()))


def classes(module: Source, **titles: str) -> Blocks:
    for name, title in titles.items():
        yield from (f"## {title}", module[name].doc, fields(module[name]))


def attributes() -> Blocks:
    yield "# Attributes"
    yield "No attribute holds prompt, argument or result text, and none pushes out one of your application's."
    entries = declared()
    enums = [key for key, entry in entries.items() if "members" in entry["type"]]
    for group in read_yaml("semconv/registry/attributes.yaml")["attribute_groups"]:
        keys = (member["ref"] for member in group["attributes"])
        rows = (
            (code(key), "string, see below" if key in enums else entries[key]["type"], meaning(entries[key]))
            for key in keys
        )
        yield from (f"## {group['brief']}", table("Attribute, Type, Meaning", rows))
    for key in enums:
        yield f"## Values of `{key}`"
        yield "\n".join(f"- `{value}`" + (brief and f": {brief}") for value, brief in briefs(key).items())


def metrics() -> Blocks:
    yield "# Metrics"
    yield "In Prometheus, dots become underscores and counters gain `_total`: `steadyspan_runs_total`."
    yield f"Past {MAX_NAMES} names in one label, or {MAX_SERIES:,} series, further names become `_other`."
    for title, file in ("Runs", "metrics"), ("The gateway's own", "gateway"):
        registry = read_yaml(f"semconv/registry/{file}.yaml")
        yield f"## {title}"
        for names, group in groupby(registry["metrics"], partial(labels, registry)):
            yield f"With the labels {names}:" if names else "With no labels:"
            rows = ((code(one["name"]), one["instrument"], meaning(one)) for one in group)
            yield table("Metric, Kind, Meaning", rows)
        yield table("Label, Meaning", ((code(one["key"]), meaning(one)) for one in registry["attributes"]))
    (group,) = read_yaml("collector_config/prometheus/rules.yml")["groups"]
    alerts = (rule for rule in group["rules"] if "alert" in rule)
    rows = (
        (code(one["alert"]), code(one["expr"].strip()), one["for"], one["labels"]["severity"])
        for one in alerts
    )
    yield from ("## Alerts", table("Alert, Fires when, For, Severity", rows))


def labels(registry: dict[str, Any], entry: dict[str, Any]) -> str:
    groups = {group["id"]: group for group in registry.get("attribute_groups", ())}
    return ", ".join(
        code(member["ref"]) if "ref" in member else labels(registry, groups[member["ref_group"]])
        for member in entry.get("attributes", ())
    )


def collector() -> Blocks:
    yield "# Collector configurations"
    yield "These are in `collector_config/`. [The Collector page](../collector.md) says which to use."
    for file in sorted((ROOT / "collector_config").glob("*.*")):
        text = file.read_text()
        if file.suffix in (".yaml", ".cfg") and (opening := re.match(r"(?:#.*\n)+", text)):
            prose = re.sub(r"(?m)^# ?", "", opening[0])
            yield from (f"## {file.name}", re.sub(r"(?m)^  ", "    ", prose).strip())
            if variables := dict(re.findall(r"\$\{env:(\w+)(?::-(.*?))?\}", text)):
                rows = (
                    (code(name), code(value) if value else "required") for name, value in variables.items()
                )
                yield table("Variable, Default", rows)


def commands() -> Blocks:
    context = click.Context(cli.main)
    every = {name: cli.main.get_command(context, name) for name in cli.main.list_commands(context)}
    options = {name: option_rows(command) for name, command in every.items()}
    shared = [row for row in options["report"] if all(row in rows for rows in options.values())]
    yield from (
        "# Commands",
        inspect.cleandoc(cli.main.help),
        table("Option, Meaning", option_rows(cli.main)),
    )
    yield from ("Every command takes these [settings](settings.md):", table("Option, Meaning", shared))
    for name, command in every.items():
        usage = " ".join(command.collect_usage_pieces(context))
        yield from (f"## {name}", f"`steadyspan {name} {usage}`", inspect.cleandoc(command.help))
        if own := [row for row in options[name] if row not in shared]:
            yield table("Option, Meaning", own)


def option_rows(command: click.Command) -> list[tuple[str, str]]:
    options = (parameter for parameter in command.params if isinstance(parameter, click.Option))
    records = (option.get_help_record(click.Context(command)) for option in options)
    return [(code(flags), text) for flags, text in filter(None, records)]


def settings_page() -> Blocks:
    module, defaults = source_of(settings), settings.Settings()

    def row(field: Source) -> tuple[str, ...]:
        default = msgspec.to_builtins(getattr(defaults, field.name), order="sorted")
        shown = code(json.dumps(default)) if default or default is False else "none"
        return code(field.name), shown, field.comment, "yes" * (field.name in settings.PER_AGENT)

    yield from ("# Settings", module["Settings"].doc)
    yield table("Setting, Default, Meaning, By agent", map(row, module["Settings"].fields()))
    yield from classes(module, Price="A price")


def python() -> Blocks:
    yield "# Python API"
    yield "[Settings](settings.md) and [the report's types](report.md) have pages of their own."
    for name in sorted(set(steadyspan.__all__) - {"Settings", "Run", "Problem"}, key=str.lower):
        yield from described("steadyspan", source_of(getattr(steadyspan, name))[name])
    for module, file, names in (
        ("guard", "guard/decimation.py", ["estimate_tokens"]),
        ("guard.langgraph", "guard/langgraph.py", ["guarded", "GuardCallback", "Steering", "steer"]),
        ("guard.crewai", "guard/crewai.py", ["guarded"]),
        ("analysis.inject", "analysis/inject/live.py", ["Session"]),
        ("analysis.inject", "analysis/inject/transcript.py", ["Turn", "Call"]),
    ):
        for name in names:
            yield from described(f"steadyspan.{module}", source(file)[name])


def described(module: str, thing: Source) -> Blocks:
    yield "## " + f"{module}.{thing.name}".removeprefix("steadyspan.")
    yield from (f"`{module}.{thing.signature()}`", thing.doc)
    if isinstance(thing.node, ast.ClassDef):
        if thing.fields():
            yield fields(thing)
        for method in thing.methods():
            yield from (f"### {thing.name}.{method.name}", code(method.signature()), method.doc)


def report() -> Blocks:
    summary, problem = source("analysis/report/summary.py"), source("analysis/problems/problem.py")
    yield "# Report fields"
    yield "JSON is an object with `summary` and `runs`, and CSV has a row for each run. Unknown is `null`."
    yield "In JSON, the `suspect_*` and `example_*` fields are gathered into `suspect` and `example`."
    yield "A CSV cell that a spreadsheet would take for a formula gets a leading `'`."
    yield from ("## A run", "Fields with no note are as in the root span's [attributes](attributes.md).")
    yield fields(summary["Run"])
    yield from ("## A problem", values("Kind", problem["Kind"]), fields(problem["Problem"]))
    yield from ("## The summary", summary["Summary"]["to_dict"].doc, fields(summary["Totals"]))


def formats() -> Blocks:
    yield "# Formats"
    yield "The format is told from the content, and not from an ending such as `.json` or `.ndjson`."
    yield f"One record, such as a request, may have up to {MAX_RECORD_BYTES >> 20} MiB."
    docs: dict[str, dict[str, None]] = {}
    for one in FORMATS:
        export = getattr(one.read, "__self__", None)  # Its own file has its `span`.
        own = export.span if export else one.recognises if isinstance(one.read, partial) else one.read
        docs.setdefault(one.name, {})[source_of(own).doc] = None
    for name in sorted(docs, key=str.lower):
        yield from (f"## {name[0].upper()}{name[1:]}", *docs[name])
    yield from ("## All exports", source("inputs/exports/__init__.py").doc.partition("\n\n")[2])
    yield from ("## All transcripts", source("inputs/transcripts/__init__.py").doc.partition("\n\n")[2])


def patterns() -> Blocks:
    yield "# Patterns"
    yield "Where several hold, the first is named. [Verdicts](verdicts.md) says how attempts are counted."
    for name, module in PATTERNS.items():
        rules = ((one.comment, vars(module).get(one.name)) for one in source_of(module) if one.name)
        rows = ((comment, threshold(rule)) for comment, rule in rules if comment and isinstance(rule, Rule))
        yield from (
            f"## {name}",
            briefs("steadyspan.pattern")[name],
            table("What counts as an attempt, Attempts for `unstable`", rows),
        )


def threshold(rule: Rule) -> str:
    if not rule.attempts:
        return "Once" if rule.is_limit else "Never: it only warns"
    return f"{rule.attempts}" + (f", over {rule.turns} turns or more" if rule.turns > 1 else "")


def methods() -> Blocks:
    yield "# Methods"
    yield "How the commands reach their figures. [Verdicts](verdicts.md) covers the verdict itself."
    for title, file in (
        ("What a problem is charged", "problems/charges.py"),
        ("Turn limits", "problems/caps.py"),
        ("What `compare` takes for a real difference", "bootstrap.py"),
        ("What `judge` shows the model", "judge/condense.py"),
    ):
        yield from (f"## {title}", source(f"analysis/{file}").doc)
    yield from ("## What `explain` says of a suspect", "The first row that fits a turn describes it.")
    rows = ((one.evidence.format(call="The tool"), code(one.error_type)) for one in EXPLANATIONS)
    yield table("Evidence, Error type", rows)
    yield "## What `inject` plants"
    yield table("`--fault`, The fault", ((code(name), plant.__doc__) for name, plant in FAULTS.items()))


def outcomes() -> Blocks:
    rules, module = load_outcomes(()).causes, source("dialects/outcome_table.py")

    def row(cause: str, brief: str) -> tuple[str, ...]:
        examples = [example for rule in rules if rule.cause == cause for example in rule.examples][:2]
        advice = ADVICE.get(cause)
        fix = (advice.suggestion.format(tool="the tool"), code(advice.error_type)) if advice else ("", "")
        return code(cause), brief, code(*examples), *fix

    yield "# Outcomes"
    yield "[Verdicts](verdicts.md#did-the-call-fail) gives the order of the evidence."
    causes = briefs("steadyspan.error.cause").items()
    yield table("Cause, Meaning, Examples, Advice for a storm, Error type", (row(*one) for one in causes))
    yield from classes(
        module,
        OutcomeTable="An outcome table",
        Pattern="Any entry",
        Rule="An entry of `openings`, `lines` or `complaints`",
        CauseRule="An entry of `causes`",
        Mask="An entry of `masks`",
    )


def dialects() -> Blocks:
    module = source("dialects/table.py")
    yield "# Dialects"
    yield "[Fit it to your own agents](../tuning.md#teach-it-your-spans) shows how to add one."
    yield from classes(module, Table="A table")
    yield from ("## Fields", values("Field", module["Field"]))
    yield from classes(module, Source="A source", Rule="A rule")
    yield from ("## Gaps", code(*(name for names, _ in module["Gap"].values() for name in names)))
    unwrappers = ((code(name), function.__doc__) for name, function in UNWRAPPERS.items())
    yield from ("## Unwrappers", table("Name, Takes off", unwrappers))
    yield from classes(source("dialects/logs.py"), Event="A log record in `semconv/logs/`")
    records = sorted(
        (code(name), one.scope, code(one.joins)) for name, kinds in events().items() for one in kinds
    )
    yield from ("These records are read:", table("Event, Scope, Joins", records))
    shipped = sorted((code(one.name), one.extends or "", code(*one.scopes)) for one in built_in())
    yield from ("## The shipped tables", table("Name, Extends, Instrumentation scopes", shipped))


def pages() -> dict[str, str]:
    """Each page's text, by the name of its file."""
    makers = (
        attributes,
        metrics,
        collector,
        commands,
        settings_page,
        python,
        report,
        formats,
        patterns,
        methods,
        outcomes,
        dialects,
    )
    made = {}
    for make in makers:
        title, *blocks = filter(None, make())
        made[make.__name__.removesuffix("_page") + ".md"] = "\n\n".join([title, MARK, *blocks]) + "\n"
    return made


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
