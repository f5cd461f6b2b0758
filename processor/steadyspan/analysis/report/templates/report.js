"use strict";
// Names come from spans, so they only ever enter the page as text nodes.

const PAGE_SIZE = 25;
const STATES = ["stable", "warning", "unstable"];
// The order in which page.py writes them.
const FIELDS = ["trace", "start", "service", "agent", "tool", "state", "pattern", "failed", "turns", "tokens",
  "wasted", "cost", "wastedCost", "signals", "cause", "suspect", "detail", "earlierTraces"];
const DETAIL = ["evidence", "suggestion", "confidence", "recovered", "onset", "alarm", "limit", "agents",
  "agentByTurn", "numbers", "tokens", "energies"];

const $ = (selector) => document.querySelector(selector);
const named = (names, values) => Object.fromEntries(names.map((name, at) => [name, values[at]]));
const data = JSON.parse($("#data").textContent);
const runs = data.rows.map((row) => named(FIELDS, row));

const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
const dollars = (amount) => (amount === null ? "–" : amount > 0 && amount < 0.01 ? "<$0.01" : money(amount));
const moment = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ");
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($(".brand svg").namespaceURI, tag), attributes, children);
const stateBadge = (run) => html("span", { class: `state ${STATES[run.state]}` }, STATES[run.state]);
const patternBadge = (run) => html("span", { class: `pattern ${run.pattern}` }, run.pattern);

// The table of runs.

const COLUMNS = [
  { key: "trace", title: "Trace", show: (run) => html("button", { class: "trace" }, run.trace.slice(0, 8)) },
  { key: "start", title: "Started", show: (run) => moment(run.start) },
  { key: "agent", title: "Agent" },
  { key: "state", title: "State", show: stateBadge },
  { key: "pattern", title: "Pattern", show: patternBadge },
  { key: "tool", title: "Tool" },
  { key: "failed", title: "Failed", show: (run) => (run.failed ? "failed" : "") },
  { key: "turns", title: "Turns", figure: whole },
  { key: "tokens", title: "Tokens", figure: short },
  { key: "wasted", title: "Wasted", figure: short },
  { key: "cost", title: "Cost", figure: dollars },
];
const filters = $("#filters").elements;
const view = { key: "state", descending: true, page: 0, fix: null, rows: runs };

function select() {
  const text = filters.text.value.trim().toLowerCase();
  const { key, descending, fix } = view;
  const order = (a, b) => (a === b ? 0 : a === null ? -1 : b === null || a > b ? 1 : -1);
  view.rows = runs
    .filter((run) =>
      (!filters.state.value || STATES[run.state] === filters.state.value) &&
      (!filters.pattern.value || run.pattern === filters.pattern.value) &&
      (!filters.failed.checked || run.failed) &&
      (!fix || (run.tool === fix.tool && (fix.tool || run.agent === fix.agent) && run.cause === fix.cause)) &&
      (!text || [run.trace, run.earlierTraces, run.service, run.agent, run.tool].some((name) => name?.toLowerCase().includes(text))))
    .sort((a, b) => order(a[key], b[key]) * (descending ? -1 : 1));
  $("#scope").hidden = !fix;
  $("#scope").textContent = `Only ${fix?.tool ?? fix?.agent ?? "unnamed agents"}${fix?.cause ? ` (${fix.cause})` : ""} ✕`;
  $("#count").textContent = `${whole(view.rows.length)} of ${whole(runs.length)}`;
  for (const column of COLUMNS) column.header.ariaSort = column.key !== key ? null : descending ? "descending" : "ascending";
  turnTo(0);
}

function turnTo(page) {
  const first = page * PAGE_SIZE;
  if (page && (first < 0 || first >= view.rows.length)) return;
  const shown = view.rows.slice(first, first + PAGE_SIZE);
  view.page = page;
  $("#runs tbody").replaceChildren(...shown.map(tableRow));
  $("#range").textContent = shown.length ? `${whole(first + 1)} to ${whole(first + shown.length)}` : "No run matches.";
  $("#previous").ariaDisabled = page === 0;
  $("#next").ariaDisabled = first + PAGE_SIZE >= view.rows.length;
}

function tableRow(run) {
  const row = html("tr", {}, COLUMNS.map(({ key, show, figure }) =>
    figure ? html("td", { class: "n" }, figure(run[key]))
      : show ? html("td", {}, show(run))
        : html("td", { title: run[key] ?? "" }, run[key])));
  row.onclick = () => showRun(run);
  return row;
}

// One run.

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return html("dl", { class: "facts" }, known.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function showRun(run) {
  const detail = run.detail && named(DETAIL, run.detail);
  const notes = [detail && `confidence ${detail.confidence}`, detail?.recovered && "since recovered", run.failed && "the run failed"];
  const cost = run.cost === null ? "" : `; ${dollars(run.cost)} spent, ${dollars(run.wastedCost)} wasted`;
  $("#run-title").replaceChildren(patternBadge(run), stateBadge(run), html("small", {}, notes.filter(Boolean).join(" · ")));
  $("#run-body").replaceChildren(
    facts([["Evidence", detail ? detail.evidence : "No instability was seen."],
      ["Advice", detail && html("strong", {}, detail.suggestion)]]),
    ...(detail?.tokens.length ? chart(detail) : []),
    facts([["Suspect", run.suspect],
      ["Spend", `${whole(run.turns)} turns, ${whole(run.tokens)} tokens, ${whole(run.wasted)} wasted${cost}`],
      ["Started", `${moment(run.start)} UTC${run.service ? ` in ${run.service}` : ""}`],
      ["Signals", run.signals],
      ["Trace", html("code", {}, run.trace)]]),
    ...["onset", "alarm"].flatMap((mark) => {
      const quote = data.quotes[run.trace + detail?.[mark]?.[1]];
      const fields = Object.entries(quote ?? {}).map(([name, text]) => [name, html("pre", {}, text)]);
      return quote ? [html("h3", {}, `At the ${mark}`), facts(fields)] : [];
    }),
  );
  $("#run").showModal();
}

// Tokens as bars above energy as lines, both coloured by agent.
function chart({ tokens, energies, agents, agentByTurn, numbers, onset, alarm, limit }) {
  const [width, left, right, top, bottom] = [860, 52, 852, 22, 300];
  const places = tokens.map((_, at) => at);
  const slot = (right - left) / tokens.length;
  const x = (at) => left + (at + 0.5) * slot;
  const agentAt = (at) => agentByTurn[at] ?? 0;
  const hue = (agent) => `agent-${agent % 8}`;
  const agentName = (agent) => agents[agent] ?? "unnamed agent";
  const rule = (y, kind) => svg("line", { x1: left, x2: right, y1: y, y2: y, class: kind });

  function panel(title, ceiling, floor, peak) {
    const rough = (peak || 1) / 2;
    const magnitude = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((n) => n * magnitude >= rough) * magnitude;
    const y = (value) => floor - (value / (2 * step)) * (floor - ceiling);
    const axis = [0, step, 2 * step].flatMap((value) =>
      [rule(y(value), "grid"), svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value))]);
    return [y, [...axis, svg("text", { x: 0, y: ceiling - 14, "font-weight": 600 }, title)]];
  }
  const [tokenY, tokenAxis] = panel("Tokens", top + 8, 150, largest(tokens));
  const [energyY, energyAxis] = panel("Energy", 190, bottom, Math.max(limit, largest(energies) / 10));

  const half = Math.min(slot * 0.38, 16);
  const series = [...Map.groupBy(places, agentAt)].map(([agent, own]) => {
    const bars = own.map((at) => `M${x(at) - half},${tokenY(0)}V${tokenY(tokens[at])}h${2 * half}V${tokenY(0)}z`);
    const points = own.filter((at) => energies[at] >= 0).map((at) => `${x(at)},${energyY(energies[at] / 10)}`);
    return svg("g", { class: hue(agent) },
      svg("path", { class: "bar", d: bars.join("") }),
      svg("polyline", { class: "energy", points: points.join(" ") }),
      slot > 8 ? svg("path", { class: "energy dots", d: points.map((point) => `M${point}h0`).join("") }) : null);
  });
  const marks = Object.entries({ onset, alarm }).filter(([, mark]) => mark).map(([name, [at]]) =>
    svg("g", { class: name },
      svg("line", { x1: x(at), x2: x(at), y1: top - 2, y2: bottom }),
      // The onset's label hangs left and the alarm's right, so that they never meet.
      svg("text", name === "onset" ? { x: Math.max(x(at) - 4, 84), y: 15, "text-anchor": "end" }
        : { x: Math.min(Math.max(x(at) + 4, 92), width - 34), y: 15 }, name)));
  const every = Math.ceil(tokens.length / 20);
  const ticks = places.filter((at) => (at + 1) % every === 0).map((at) =>
    svg("text", { x: x(at), y: bottom + 18, "text-anchor": "middle" }, String(at + 1)));
  const cursor = svg("rect", { class: "cursor", y: top, width: Math.max(slot, 2), height: bottom - top });
  const figure = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${bottom + 24}`, tabindex: 0, role: "img",
    "aria-label": "Tokens and energy by turn. The arrow keys read each turn." },
  cursor, tokenAxis, energyAxis, rule(energyY(limit), "limit"),
  svg("text", { x: left + 4, y: energyY(limit) - 4 }, "unstable"),
  svg("text", { x: 0, y: bottom + 18, "font-weight": 600 }, "Turn"), series, marks, ticks);

  const reading = html("p", { class: "reading muted", role: "status" });
  let current;
  function read(place) {
    const at = (current = Math.min(Math.max(place, 0), tokens.length - 1));
    cursor.setAttribute("x", left + at * slot);
    reading.textContent = [`${agentName(agentAt(at))}, turn ${numbers[at] ?? at + 1}`,
      tokens[at] ? `${whole(tokens[at])} tokens` : "tokens unknown", energies[at] >= 0 && `energy ${energies[at] / 10}`,
      at === onset?.[0] && "onset", at === alarm?.[0] && "alarm"].filter(Boolean).join(" · ");
  }
  figure.onpointermove = (event) => {
    const box = figure.getBoundingClientRect();
    read(Math.floor((((event.clientX - box.left) / box.width) * width - left) / slot));
  };
  figure.onkeydown = (event) => {
    const place = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    read(place);
  };
  read((alarm ?? onset ?? [0])[0]);
  const legend = agents.slice(0, 16).map((_, agent) => html("span", { class: `pattern ${hue(agent)}` }, agentName(agent)));
  return [figure, html("div", { class: "legend" }, legend), reading];
}

// Wiring.

function on(target, type, changes) {
  target.addEventListener(type, () => {
    Object.assign(view, changes());
    select();
  });
}
for (const column of COLUMNS) {
  const button = html("button", {}, column.title);
  column.header = html("th", column.figure ? { class: "n" } : {}, button);
  $("#runs thead tr").append(column.header);
  const wordy = ["trace", "agent", "pattern", "tool"].includes(column.key);
  on(button, "click", () => ({ key: column.key, descending: view.key === column.key ? !view.descending : !wordy }));
}
filters.state.append(...STATES.toReversed().map((state) => new Option(state)));
filters.pattern.append(...[...new Set(runs.map((run) => run.pattern))].sort().map((name) => new Option(name)));
on($("#filters"), "input", () => ({}));
on($("#scope"), "click", () => ({ fix: null }));
$("#filters").onsubmit = (event) => event.preventDefault();
$("#previous").onclick = () => turnTo(view.page - 1);
$("#next").onclick = () => turnTo(view.page + 1);
$("#run").onclick = (event) => {
  const box = $("#run").getBoundingClientRect();
  const inside = event.x >= box.left && event.x <= box.right && event.y >= box.top && event.y <= box.bottom;
  if (event.target === $("#run") && !inside) $("#run").close();
};
for (const button of document.querySelectorAll("[data-fix]")) {
  on(button, "click", () => {
    const [pattern, tool, agent, cause] = JSON.parse(button.dataset.fix);
    $("#filters").reset();
    filters.pattern.value = pattern;
    $("#runs-title").focus();
    $("#runs-title").scrollIntoView();
    return { fix: { tool, agent, cause } };
  });
}
for (const button of document.querySelectorAll("[data-example]")) {
  const example = runs.find((run) => run.trace === button.dataset.example && run.pattern === button.dataset.pattern);
  button.hidden = !example;
  button.onclick = () => showRun(example);
}

let dark = matchMedia("(prefers-color-scheme: dark)").matches;
$("#theme").textContent = dark ? "Light" : "Dark";
$("#theme").onclick = () => {
  dark = !dark;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  $("#theme").textContent = dark ? "Light" : "Dark";
};
select();
