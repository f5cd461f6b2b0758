// Reads the page's data. To keep it small, listing.py, details.py and entries.py write bare lists, in these orders.

const KIND = ["service", "agent", "tool", "state", "pattern", "failed", "isPartlyPriced"];
const DETAIL = ["evidence", "suggestion", "confidence", "recovered", "suspect", "signals", "seconds", "wastedCost",
  "rootSpan", "thresholds", "agents", "marks", "story", "otherSpans",
  "agentPlaces", "numbers", "tokens", "energies", "labels", "spans"];
const ENTRY = ["agent", "turns", "tokens", "state", "items", "heading", "marks"];
const ITEM = ["kind", "name", "status", "note", "who", "texts", "results", "leftOut"];

const named = (names, values) => Object.fromEntries(names.map((name, at) => [name, values[at]]));
const data = JSON.parse($("#data").textContent);
const kinds = data.kinds.map((kind) => named(KIND, kind));
// `traces` has the ids of all the run's traces, the last first.
const runs = data.rows.map(([traces, start, turns, tokens, wasted, cost, kind, problems], place) =>
  ({ place, traces, trace: traces.slice(0, 32), start, turns, tokens, wasted, cost, problems, kind: kinds[kind] }));

async function readBlock(number) {
  const text = atob(data.blocks[number]);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

// Null if the page had no room for it.
async function detailOf(run) {
  if (run.place >= data.opened) return null;
  const block = JSON.parse(await readBlock(Math.floor(run.place / data.blockRuns)));
  const detail = named(DETAIL, block[run.place % data.blockRuns]);
  detail.isQuoted = Boolean(data.quoted[run.place]);
  detail.story = (data.quoted[run.place] ?? detail.story).map(([first, last, values]) => {
    const entry = named(ENTRY, values);
    return { ...entry, first, last, items: (entry.items ?? []).map((item) => named(ITEM, item)) };
  });
  return detail;
}

// The page keeps the two halves of a span's id, folded into one.
const spanKey = (span) =>
  ((parseInt(span.slice(0, 8), 16) ^ parseInt(span.slice(8), 16)) >>> 0).toString(16).padStart(8, "0");
const holds = (keys, span) => keys.match(/.{8}/g)?.includes(spanKey(span)) ?? false;
const turnWithSpan = (detail, span) => detail.spans.findIndex((keys) => holds(keys, span));
const hasSpan = (detail, span) =>
  detail.rootSpan === span || holds(detail.otherSpans, span) || turnWithSpan(detail, span) >= 0;

async function runsWithSpan(span) {
  const found = [];
  for (let number = 0; number < data.blocks.length; number++) {
    const text = await readBlock(number);
    if (!text.includes(spanKey(span)) && !text.includes(span)) continue;
    JSON.parse(text).forEach((values, at) => {
      if (hasSpan(named(DETAIL, values), span)) found.push(runs[number * data.blockRuns + at]);
    });
  }
  return found;
}

// The trace and span that some pasted text names: an id with or without `0x`, dashes and quotes, a traceparent,
// or an address with a trace id in it. A part of a trace id needs eight digits, so as not to be a word.
function pastedIds(text) {
  const lower = text.toLowerCase();
  const header = lower.match(/\b[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}\b/);
  if (header) return { trace: header[1] };
  const bare = lower.replace(/[\s"'`,]|0x|-/g, "");
  if (/^[0-9a-f]{8,32}$/.test(bare)) return { trace: bare, span: bare.length === 16 ? bare : null };
  const inside = lower.replaceAll("0x", " ").match(/(?<![0-9a-z])[0-9a-f]{32}(?![0-9a-z])/);
  return inside && { trace: inside[0] };
}
