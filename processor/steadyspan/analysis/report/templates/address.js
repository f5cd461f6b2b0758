// What the page shows is kept in its address alone, so that links, reload and Back work.

const FILTERS = ["q", "state", "pattern", "failed", "problem"];
const OF_TABLE = [...FILTERS, "sort", "page"];
const NO_FILTER = Object.fromEntries([...FILTERS, "page"].map((name) => [name, null]));
const NO_RUN = { run: null, nth: null, span: null };

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The address with some changes. An empty value takes a name out.
function addressWith(changes) {
  const pairs = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(pairs)}`;
}

function go(changes, { replace = false } = {}) {
  const next = addressWith(changes);
  if (next !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", next);
  return render();
}

// A true link, which can also be copied or opened in a new tab.
function link(anchor, changes, then = () => {}) {
  anchor.href = addressWith(changes);
  anchor.onclick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes).then(then);
  };
  return anchor;
}

// One trace can hold several runs. `nth` tells them apart.
function addressOf(run, span = null) {
  const nth = runsOfTrace(run.trace).indexOf(run) + 1;
  return { run: run.trace, nth: nth > 1 ? nth : null, span };
}

let byTrace;
function runsOfTrace(trace) {
  byTrace ??= Map.groupBy(runs, (run) => run.trace);
  return byTrace.get(trace) ?? runs.filter((run) => run.traces.includes(trace));
}

async function runAt({ run, nth, span }) {
  const found = runsOfTrace(pastedIds(run)?.trace ?? run);
  if (!nth && span && found.length > 1) {
    for (const one of found) {
      const detail = await detailOf(one);
      if (detail && hasSpan(detail, span)) return one;
    }
  }
  return found[(Number(nth) || 1) - 1];
}
