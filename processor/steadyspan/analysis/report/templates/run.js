// One run, in a dialog: its verdict and its fix, then what the agent did.

const SIGNALS = {
  tokens: "token counts",
  tools: "tool calls",
  content: "the text of messages and calls",
};

const LINKED_ROWS = 8;

let openedAs = null;

async function renderRun(at) {
  const wanted = at.run ? JSON.stringify([at.run, at.nth, at.span]) : null;
  if (wanted === openedAs) return;
  openedAs = wanted;
  if (!wanted) return $("#run").close();
  const run = await runAt(at);
  const detail = run && (await detailOf(run));
  if (wanted !== openedAs) return; // The address has changed meanwhile.
  if (run) showRun(run, detail, at.span);
  else showNoRun(at.run);
  if (!$("#run").open) $("#run").showModal();
  $("#run").scrollTop = 0;
}

function showNoRun(id) {
  show($("#run-title"), "No such run");
  show($("#run-body"), html("p", {}, joined([`This report lists no run with the id ${id}.`, cutNote()], " ")));
}

function showRun(run, detail, span) {
  const { state, pattern, failed } = run.kind;
  const notes = joined([failed && "the run failed", detail?.recovered && "since recovered"]);
  const fix = state === "stable" ? data.problems[run.problems[0]]?.suggestion : detail?.suggestion;
  show($("#run-title"), patternBadge(pattern), stateBadge(state), html("small", {}, notes));
  show($("#run-body"),
    html("p", { class: "note" }, data.meanings[pattern]),
    facts([
      ["Evidence", detail?.evidence],
      ["Fix", fix && html("strong", {}, fix)],
      ["Problems", run.problems.length && html("ul", {}, run.problems.map(problemOfRun))],
      ["Spend", spendOf(run, detail)],
      ["Trace", traceOf(run)],
    ]),
    detail?.tokens.length && turnsOf(detail, span),
    !detail && html("p", { class: "note" }, "The page had no room for this run's turns. The command below shows them."),
    html("h3", {}, "About this run"),
    facts(aboutRun(run, detail)),
  );
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return html("dl", { class: "facts" }, known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

const copyable = (what, text) => [html("code", {}, text), " ", copyButton(what, text)];

function traceOf({ trace, traces }) {
  const count = traces.split(" ").length;
  const outside = data.traceUrl && html("a",
    { href: data.traceUrl.replaceAll("{trace_id}", trace), target: "_blank", rel: "noreferrer" }, "Open the trace ↗");
  return [copyable("trace id", trace), " ", outside, count > 1 && html("small", {}, ` the last of ${whole(count)}`)];
}

function problemOfRun(place) {
  const anchor = html("a", {}, data.problems[place].name);
  return html("li", {}, link(anchor, { ...NO_FILTER, ...NO_RUN, problem: place + 1 }, goToRuns));
}

function costOf({ cost, tokens, kind }) {
  if (cost === null) return tokens ? "no price" : "unknown";
  return dollars(cost) + (kind.isPartlyPriced ? "+" : "");
}

function spendOf(run, detail) {
  const lost = run.kind.state === "unstable" ? "wasted" : "in doubt";
  return joined([
    plural(run.turns, "turn"),
    run.tokens ? `${whole(run.tokens)} tokens (${costOf(run)})` : "tokens unknown",
    run.wasted && `${whole(run.wasted)} ${lost}${detail?.wastedCost ? ` (${dollars(detail.wastedCost)})` : ""}`,
    run.kind.isPartlyPriced && "some of its models have no price",
  ], ", ");
}

function aboutRun(run, detail) {
  const { service, agent, state } = run.kind;
  const command = `steadyspan explain FILE... --trace ${run.trace} ${data.options}`;
  return [
    ["Suspect", detail?.suspect],
    ["Confidence", state !== "stable" && detail && `${detail.confidence}: the chance that a run flagged like this fails, if half of all runs do`],
    ["Started", joined([run.start && `${moment(run.start)} UTC`, detail?.seconds && `took ${plural(detail.seconds, "second")}`], ", ")],
    ["Service", service],
    ["Agent", agent],
    ["Signals", detail && signalsOf(detail.signals)],
    ["Root span", detail && (detail.rootSpan ? copyable("span id", detail.rootSpan) : "It never came.")],
    ["Command", copyable("command", command)],
  ];
}

function signalsOf(signals) {
  const listed = (has) => Object.keys(SIGNALS).filter((name) => signals.includes(name) === has).map((name) => SIGNALS[name]);
  const [seen, lacking] = [listed(true), listed(false)];
  return joined([
    seen.length && `The verdict could draw on ${new Intl.ListFormat("en").format(seen)}.`,
    lacking.length && `The spans did not show ${new Intl.ListFormat("en", { type: "disjunction" }).format(lacking)}.`,
    signals.includes("partial") && "Some spans or token counts were missing.",
  ], " ");
}

// The chart and the table of steps. Pointing at a turn in one marks it in the other.
function turnsOf(detail, span) {
  const several = detail.agents.length > 1;
  const rows = detail.story.map((entry) => storyRow(entry, several));
  const { elements, choose } = chart(detail, (at) =>
    detail.story.forEach(({ first, last }, place) => rows[place].classList.toggle("chosen", first <= at && at <= last)));
  rows.forEach((row, place) => (row.onclick = () => choose(detail.story[place].last)));
  const linked = span ? turnWithSpan(detail, span) : -1;
  choose(linked >= 0 ? linked : (detail.marks.alarm ?? detail.marks.warning ?? 0));
  const hint = !data.hasContent ? "A report made with --content shows each call and its result."
    : !detail.isQuoted && "The page had no room for this run's text. The command below shows it.";
  const linkedRows = detail.story.filter(({ first, last }) => first <= linked && linked <= last).slice(-LINKED_ROWS);
  return [
    linked >= 0 && [html("h3", {}, `At span ${span}`, html("small", {}, `turn ${detail.numbers[linked]}`)),
      html("ol", { id: "linked", class: "story" }, linkedRows.map((entry) => storyRow(entry, several)))],
    html("h3", {}, "What the agent did"),
    elements,
    html("ol", { id: "story", class: "story" }, rows),
    hint && html("p", { class: "note" }, hint),
  ];
}

function storyRow({ agent, turns, tokens, state, items, heading, marks }, several) {
  const place = joined([several && agent, turns !== "…" && `${turns.includes("-") ? "turns" : "turn"} ${turns}`], ", ");
  return html("li", { class: state },
    html("span", { class: "place" }, place || "several turns"),
    html("div", { class: "what" },
      heading && html("p", { class: items.length ? "repeat" : "muted" }, heading),
      html("div", { class: heading && items.length ? "cycle" : "" }, items.map(storyItem)),
      marks && html("p", { class: "marks" }, `▲ ${marks}`)),
    html("span", { class: "n muted" }, joined([state !== "stable" && state, tokens && `${short(tokens)} tokens`])));
}

function storyItem({ kind, name, status, note, who, texts = [], results = [], leftOut }) {
  const failed = status?.startsWith("✗");
  const lines = texts.map((text) => html("p", { class: kind === "call" ? "text code" : "text" }, text));
  if (leftOut) lines.splice(-1, 0, html("p", { class: "muted" }, `… ${whole(leftOut)} more`));
  return [
    html("p", {}, who && html("bdi", { class: "muted" }, `${who}: `), html("bdi", { class: kind }, name), " ",
      status && html("span", { class: failed ? "failure" : "muted", title: data.meanings[status.slice(2)] ?? "" }, status),
      " ", note && html("span", { class: "repeat" }, note)),
    lines,
    results.map(([label, text]) => html("p", { class: `text code ${failed ? "failure" : "muted"}` }, `→ ${label}${text}`)),
  ];
}

$("#run-close").onclick = () => go(NO_RUN);
$("#run").oncancel = (event) => {
  event.preventDefault();
  go(NO_RUN);
};
// A browser may close a dialog without asking.
$("#run").onclose = () => openedAs && !$("#run").open && go(NO_RUN);
$("#run").onpointerdown = (event) => event.target === $("#run") && isOutside(event) && go(NO_RUN);

function isOutside({ x, y }) {
  const box = $("#run").getBoundingClientRect();
  return x < box.left || x > box.right || y < box.top || y > box.bottom;
}
