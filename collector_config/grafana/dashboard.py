"""Prints dashboard.json: `make dashboard`."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as look
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = look.DataSourceRef(type_val="prometheus", uid="${datasource}")
LABELS = {
    "service": "steadyspan_service",
    "agent": "gen_ai_agent_name",
    "pattern": "steadyspan_pattern",
    "tool": "steadyspan_suspect_tool",
    "cause": "steadyspan_suspect_error_type",
    "state": "steadyspan_state",
}
CALL_LABELS = {"service": "steadyspan_service", "tool": "gen_ai_tool_name", "cause": "steadyspan_error_cause"}
FILTERS = ("service", "agent", "pattern", "tool")
FLAGGED = 'steadyspan_state!="stable"'
UNSTABLE = 'steadyspan_state="unstable"'
FAILED = 'steadyspan_failed="true"'
DOLLARS, SHARE = "currencyUSD", "percentunit"


def total(metric: str, *only: str, by: tuple[str, ...] = (), window: str = "$__range") -> str:
    """How much a counter grew within the window.

    increase() would miss each series' first value, and rare failures are mostly first values. Our series
    never reset, so the growth is the latest value less the one before the window, if there was one. Going
    by our own labels alone, a series counts once even if it is scraped twice, or moves to another Collector.
    """
    labels = CALL_LABELS if metric.startswith("calls") else LABELS
    identity = ", ".join([*labels.values(), "steadyspan_failed", "steadyspan_instance"])
    names = [name for name in FILTERS if name in labels and (metric, name) != ("agents", "tool")]
    filters = [f'{labels[name]}=~"${name}"' for name in names]
    series = f"steadyspan_{metric}_total{{{', '.join([*filters, *only])}}}"
    latest = f"max by ({identity}) (max_over_time({series}[{window}]))"
    before = f"max by ({identity}) (max_over_time({series}[1h] offset {window}))"
    # A window may hold only samples from a second target, which lags behind the first.
    growth = f"clamp_min({latest} - {before}, 0) or {latest}"
    return f"sum by ({', '.join(labels[name] for name in by)}) ({growth})"


def or_zero(expression: str) -> str:
    return f"({expression} or on () vector(0))"


def share(part: str, whole: str) -> str:
    return f"{or_zero(part)} / on () group_left clamp_min({or_zero(whole)}, 1)"


def number(title: str, expression: str, description: str, unit: str = "short") -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(expression).instant())
        .unit(unit)
        .no_value("no price")
        .color_mode(look.BigValueColorMode.NONE)
        .graph_mode(look.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .span(4)
        .height(4)
    )


def by_pattern_over_time(title: str, metric: str) -> timeseries.Panel:
    expression = total(metric, FLAGGED, by=("pattern",), window="$__interval")
    query = (
        prometheus.Dataquery().ref_id("A").expr(expression).range().legend_format("{{steadyspan_pattern}}")
    )
    return (
        timeseries.Panel()
        .title(title)
        .datasource(SOURCE)
        .with_target(query)
        .interval("1m")
        .max_data_points(100)
        .unit("short")
        .draw_style(look.GraphDrawStyle.BARS)
        .fill_opacity(80)
        .stacking(common.StackingConfig().mode(look.StackingMode.NORMAL))
        .legend(common.VizLegendOptions().show_legend(True).placement(look.LegendPlacement.BOTTOM))
        .span(12)
        .height(8)
    )


def ranking(title: str, description: str, columns: dict[str, tuple[str, str]]) -> table.Panel:
    """A table with a column for each label and each (query, unit), sorted by the first query."""
    panel = table.Panel().title(title).description(description).datasource(SOURCE).span(24).height(9)
    names = {label: name for name, label in (*LABELS.items(), *CALL_LABELS.items())}
    for ref, (column, (expression, unit)) in zip("ABCD", columns.items(), strict=False):
        panel.with_target(
            prometheus.Dataquery().ref_id(ref).expr(expression).instant().format(PromQueryFormat.TABLE)
        )
        panel.override_by_name(column, [model.DynamicConfigValue("unit", unit)])
        names[f"Value #{ref}"] = column
    tidy = {"excludeByName": {"Time": True}, "renameByName": names}
    return (
        panel.with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=tidy))
        .sort_by([common.TableSortByFieldState().display_name(next(iter(columns))).desc(True)])
    )


def traces(title: str, *tags: str, cause: str = "suspect.error_type") -> dashboard.DashboardLink:
    """A Jaeger search for the spans that carry a row's values. `cause` is that column's attribute."""
    keys = {"pattern": "pattern", "tool": "suspect.tool", "cause": cause}
    pairs = [f"%22steadyspan.{keys[tag]}%22:%22${{__data.fields.{tag}:percentencode}}%22" for tag in tags]
    search = {
        "service": "${__data.fields.service:percentencode}",
        "tags": f"%7B{','.join(pairs)}%7D",
        "start": "${__from}000",
        "end": "${__to}000",
    }
    url = "${jaeger:raw}/search?" + "&".join(f"{name}={value}" for name, value in search.items())
    return dashboard.DashboardLink(title).url(url).target_blank(True)


def fixes() -> table.Panel:
    by = ("pattern", "service", "agent", "tool")
    columns = {
        "Wasted tokens": (total("tokens_wasted", FLAGGED, by=by) + " > 0", "short"),
        "Wasted dollars": (total("cost_wasted", FLAGGED, by=by) + " > 0", DOLLARS),
        "Runs": (total("runs", FLAGGED, by=by) + " > 0", "short"),
    }
    links = [traces("Traces with this pattern", "pattern"), traces("... on this tool", "pattern", "tool")]
    about = (
        "Flagged runs, the most wasteful first. A run's root span says what to do, in steadyspan.suggestion."
    )
    return ranking("What to fix first", about, columns).data_links(links)


def failures() -> table.Panel:
    runs = total("runs", FAILED, by=("pattern", "cause", "service")) + " > 0"
    columns = {"Failed runs": (or_zero(runs), "short"), "Share": (share(runs, total("runs", FAILED)), SHARE)}
    about = "Rows with the pattern `healthy` are unexplained: the run failed, and no instability was seen."
    panel = ranking("Failed runs by pattern and error type", about, columns)
    return panel.data_links([traces("Matching traces", "pattern", "cause")])


def calls() -> table.Panel:
    failed = total("calls_failed", by=("tool", "cause", "service")) + " > 0"
    every = total("calls", by=("tool", "service"))
    of_tool = f"({failed}) / ignoring ({CALL_LABELS['cause']}) group_left () ({every} > 0)"
    columns = {"Failed calls": (failed, "short"), "Share of the tool's calls": (of_tool, SHARE)}
    about = "In all runs, stable ones too. The agent and pattern filters do not apply."
    panel = ranking("Failed calls by tool and cause", about, columns)
    return panel.data_links([traces("Traces with this cause", "cause", cause="error.cause")])


def agents() -> table.Panel:
    by = ("agent", "service")
    every = total("agents", by=by) + " > 0"
    columns = {
        "Unstable": (total("agents", UNSTABLE, by=by) + " > 0", "short"),
        "Unstable share": (f"{total('agents', UNSTABLE, by=by)} / ({every})", SHARE),
        "Invocations": (every, "short"),
    }
    return ranking("Agents", "Each agent's own verdicts. The tool filter does not apply.", columns)


def numbers() -> list[stat.Panel]:
    runs, failed = total("runs"), total("runs", FAILED)
    tokens = f"{or_zero(total('tokens_input'))} + {or_zero(total('tokens_output'))}"
    quiet = total("runs", FAILED, 'steadyspan_state="stable"')
    warning = total("runs", 'steadyspan_state="warning"')
    wasted = f"{total('cost_wasted')} or {total('cost_spent')} * 0"
    return [
        number("Runs", or_zero(runs), "Every run that ended or expired, sampled or not."),
        number("Unstable runs", or_zero(total("runs", UNSTABLE)), "Sure enough to stop an agent."),
        number("Runs with a warning", or_zero(warning), "Worth a look."),
        number("Unstable share", share(total("runs", UNSTABLE), runs), "Of all runs.", SHARE),
        number("Failed runs", or_zero(failed), "By the root's status, or the failure_attribute setting."),
        number("Unexplained failures", share(quiet, failed), "Failed runs that showed no pattern.", SHARE),
        number("Tokens", tokens, "Input and output."),
        number("Wasted tokens", or_zero(total("tokens_wasted")), "From the onset to recovery or the end."),
        number("Wasted share", share(total("tokens_wasted"), f"({tokens})"), "Of all tokens.", SHARE),
        number("Dollars spent", total("cost_spent"), "On models that have a price.", DOLLARS),
        number("Dollars wasted", wasted, "On models that have a price.", DOLLARS),
        number("Tokens without a price", or_zero(total("tokens_unpriced")), "Add their models to `prices`."),
    ]


def build() -> model.Dashboard:
    board = dashboard.Dashboard("steadyspan").uid("steadyspan").tags(["genai"]).time("now-7d", "now")
    board.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    for name in FILTERS:
        board.with_variable(
            dashboard.QueryVariable(name)
            .datasource(SOURCE)
            .query(f'label_values({{__name__=~"steadyspan_(runs|agents)_total"}}, {LABELS[name]})')
            .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .all_value(".*")  # Also matches runs that lack the label.
            .current(model.VariableOption(selected=True, text="All", value="$__all"))
        )
    board.with_variable(
        dashboard.TextBoxVariable("jaeger").label("Jaeger URL").default_value("http://localhost:16686")
    )
    over_time = [by_pattern_over_time("Flagged runs", "runs"), by_pattern_over_time("Waste", "tokens_wasted")]
    for panel_id, panel in enumerate([*numbers(), fixes(), calls(), *over_time, failures(), agents()], 1):
        board.with_panel(panel.id(panel_id))
    return board.build()


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=1).encode(build()))
