// The table of runs, with its filters.

const PAGE_SIZE = 25;
const STATES = ["stable", "warning", "unstable"];
const wastedIn = (state) => (run) => (run.kind.state === state ? run.wasted : 0);

// A column of words sorts upwards at first. One that is `wide` is left out on a phone.
const COLUMNS = [
  { key: "trace", title: "Trace", words: true, value: (run) => run.trace, show: traceCell },
  { key: "start", title: "Started", wide: true, value: (run) => run.start, show: (run) => moment(run.start) },
  { key: "agent", title: "Agent", words: true, wide: true, value: (run) => run.kind.agent ?? "" },
  { key: "state", title: "State", value: (run) => STATES.indexOf(run.kind.state), show: (run) => stateBadge(run.kind.state) },
  { key: "pattern", title: "Pattern", words: true, value: (run) => run.kind.pattern, show: (run) => patternBadge(run.kind.pattern) },
  { key: "tool", title: "Tool", words: true, wide: true, value: (run) => run.kind.tool ?? "" },
  { key: "failed", title: "Failed", value: (run) => Number(run.kind.failed), show: (run) => run.kind.failed && "failed" },
  { key: "turns", title: "Turns", figure: whole, wide: true, value: (run) => run.turns },
  { key: "tokens", title: "Tokens", figure: short, wide: true, value: (run) => run.tokens },
  { key: "wasted", title: "Wasted", figure: short, wide: true, value: wastedIn("unstable") },
  { key: "doubt", title: "In doubt", figure: short, wide: true, value: wastedIn("warning") },
  { key: "cost", title: "Cost", figure: true, wide: true, value: (run) => run.cost ?? -1, show: costOf },
];
const classOf = ({ figure, wide }) => joined([figure && "n", wide && "wide"], " ");
const controls = $("#filters").elements;

// `sort=tokens` is upwards and `sort=-tokens` downwards.
function sorting(at) {
  const column = COLUMNS.find(({ key }) => key === at.sort?.replace(/^-/, ""));
  return column ? { column, sign: at.sort.startsWith("-") ? -1 : 1 } : sorting({ sort: "-state" });
}

function sorted(found, { column: { value }, sign }) {
  const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
  return found.toSorted((a, b) =>
    sign * order(value(a), value(b)) || b.wasted - a.wasted || b.kind.failed - a.kind.failed || b.tokens - a.tokens);
}

// An id is looked for in all runs, whatever the filters say.
async function search(at) {
  const text = (at.q ?? "").trim().toLowerCase();
  const ids = pastedIds(text);
  if (ids) {
    const byId = runs.filter((run) => run.traces.includes(ids.trace));
    if (byId.length) return { found: byId, isById: true };
    show($("#count"), "searching…");
    const bySpan = ids.span ? await runsWithSpan(ids.span) : [];
    if (bySpan.length) return { found: bySpan, isById: true, span: ids.span };
  }
  const isWanted = (kind) => (!at.state || kind.state === at.state) && (!at.pattern || kind.pattern === at.pattern)
    && (!at.failed || kind.failed);
  const hasName = ({ service, agent, tool }) => [service, agent, tool].some((name) => name?.toLowerCase().includes(text));
  const withName = new Set(kinds.filter((kind) => !text || hasName(kind)));
  const start = text.replace(/^0x/, "");
  const found = runs.filter((run) => isWanted(run.kind) && (!at.problem || run.problems.includes(at.problem - 1))
    && (withName.has(run.kind) || run.trace.startsWith(start)));
  return { found, isSpanMissed: Boolean(ids?.span) && data.opened < data.total };
}

// A filter that no control could show is dropped, so that the controls never disagree with the table.
function showFilters(at) {
  if (controls.q.value !== (at.q ?? "")) controls.q.value = at.q ?? "";
  for (const name of ["state", "pattern", "problem"]) {
    if (![...controls[name].options].some((option) => option.value === at[name])) delete at[name];
    controls[name].value = at[name] ?? "";
  }
  controls.failed.checked = Boolean(at.failed);
  $("#clear").hidden = !FILTERS.some((name) => at[name]);
}

let listedAs = null;
let listed = null;

async function renderTable(at) {
  showFilters(at);
  const wanted = JSON.stringify(OF_TABLE.map((name) => at[name]));
  if (wanted === listedAs) return; // So a run's link keeps the focus while the run is open.
  listedAs = wanted;
  const result = await search(at);
  if (wanted !== listedAs) return;
  const { found, isById, isSpanMissed, span } = (listed = result);
  const order = sorting(at);
  const pages = Math.ceil(found.length / PAGE_SIZE);
  const page = clamp(parseInt(at.page, 10) || 1, 1, pages);
  const first = (page - 1) * PAGE_SIZE;
  const shown = sorted(found, order).slice(first, first + PAGE_SIZE);
  show($("#runs tbody"), shown.map((run) => tableRow(run, span)));
  for (const { header } of COLUMNS) header.ariaSort = null;
  order.column.header.ariaSort = order.sign < 0 ? "descending" : "ascending";
  show($("#count"), `${whole(found.length)} of ${whole(runs.length)}`, isById && ", by id among all runs");
  show($("#range"), shown.length ? `${whole(first + 1)} to ${whole(first + shown.length)}` : joined([
    "No run matches.", cutNote(), isSpanMissed && `Span ids are kept for ${whole(data.opened)} of the runs.`], " "));
  for (const [button, to] of [[$("#previous"), page - 1], [$("#next"), page + 1]]) {
    button.ariaDisabled = to < 1 || to > pages;
    button.onclick = () => to >= 1 && to <= pages && go({ page: to > 1 ? to : null });
  }
}

const cutNote = () => runs.length < data.total && `The page had room for ${whole(runs.length)} of ${whole(data.total)} runs.`;

function traceCell(run, span) {
  const anchor = html("a", { class: "trace", title: run.trace }, run.trace.slice(0, 8));
  return [link(anchor, addressOf(run, span)), " ", copyButton("trace id", run.trace)];
}

function tableRow(run, span) {
  const cell = (column) => {
    const value = column.value(run);
    if (column.show) return html("td", { class: classOf(column) }, column.show(run, span));
    return column.figure ? html("td", { class: classOf(column) }, value ? column.figure(value) : "–")
      : html("td", { class: classOf(column), title: value }, value);
  };
  const row = html("tr", {}, COLUMNS.map(cell));
  row.onclick = () => getSelection().isCollapsed && go(addressOf(run, span));
  return row;
}

function goToRuns() {
  $("#runs-title").focus();
  $("#runs-title").scrollIntoView();
}

for (const column of COLUMNS) {
  const button = html("button", {}, column.title);
  column.header = html("th", { class: classOf(column) }, button);
  $("#runs thead tr").append(column.header);
  button.onclick = () => {
    const now = sorting(address());
    const isUpwards = now.column === column ? now.sign < 0 : column.words;
    go({ sort: (isUpwards ? "" : "-") + column.key, page: null });
  };
}
$("#filters").oninput = ({ target }) => {
  // The letters of one search are one step in the history.
  const replace = target.name === "q" && Boolean(address().q) && Boolean(target.value);
  go({ [target.name]: target.type === "checkbox" ? target.checked && "1" : target.value, page: null }, { replace });
};
$("#filters").onsubmit = (event) => event.preventDefault();
controls.q.onkeydown = (event) => {
  if (event.key !== "Enter" || listed?.found.length !== 1) return;
  event.preventDefault();
  go(addressOf(listed.found[0], listed.span));
};
$("#clear").onclick = () => go(NO_FILTER).then(() => controls.q.focus());
