// A run's tokens as bars above its energy as lines, both coloured by agent.
// It is drawn at the width that it has, so that its labels keep their size on a phone.

const LEFT = 44;
const TOKEN_PANEL = { top: 40, bottom: 120 };
const ENERGY_PANEL = { top: 164, bottom: 234 };
const hue = (agent) => `agent-${agent % 8}`;

// Returns its elements, and `choose` to point at a turn. `onChoice` hears of each turn that is pointed at.
function chart(detail, onChoice) {
  const figure = svg("svg", { class: "chart", tabindex: 0, role: "img",
    "aria-label": "Tokens and energy by turn. The arrow keys read each turn." });
  const cursor = svg("rect", { class: "cursor", y: 20 });
  const reading = html("p", { class: "reading", role: "status" });
  const count = detail.tokens.length;
  let slot = 0;
  let current = 0;
  const point = () => fill(cursor, { x: LEFT + current * slot, width: Math.max(slot, 2) }, []);
  const choose = chooser(figure, count, (x) => Math.floor((x - LEFT) / slot), (at) => {
    current = at;
    point();
    reading.textContent = readingOf(detail, at);
    onChoice(at);
  });
  const frame = html("div", { class: "frame" }, figure);
  const hasEnergy = detail.energies.some(Boolean);
  const bottom = (hasEnergy ? ENERGY_PANEL : TOKEN_PANEL).bottom;
  fill(figure, { height: bottom + 24 }, []);
  fill(cursor, { height: bottom - 20 }, []);
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    slot = (contentRect.width - LEFT - 2) / count;
    show(figure, point(), tokenPanel(detail, slot), hasEnergy && energyPanel(detail, slot),
      marksOf(detail, slot, bottom), ticksOf(detail, slot, bottom));
  }).observe(frame);
  const legend = detail.agents.length > 1 && html("div", { class: "legend" },
    detail.agents.slice(0, 16).map((name, agent) => html("span", { class: `pattern ${hue(agent)}` }, name)),
    html("span", { class: "muted" }, joined([detail.agents.length > 16 && `And ${whole(detail.agents.length - 16)} more.`,
      `Each counts its own turns, and the axis has those of ${detail.agents[axisAgent(detail)]}.`], " ")));
  return { elements: [frame, reading, legend, energyNote(detail, hasEnergy)], choose };
}

function readingOf({ agents, agentPlaces, numbers, tokens, energies, labels, marks }, at) {
  return joined([
    `${agents.length > 1 ? `${agents[agentPlaces[at]]}, turn` : "Turn"} ${numbers[at]}`,
    labels[at],
    tokens[at] ? `${whole(tokens[at])} tokens` : "tokens unknown",
    energies[at] !== null && `energy ${energies[at]}`,
    ...Object.keys(marks).filter((name) => marks[name] === at),
  ]);
}

function energyNote({ thresholds, marks, energies, labels }, hasEnergy) {
  const isBelow = energies[marks.alarm] < thresholds[1] || energies[marks.warning] < thresholds[0];
  return html("p", { class: "note" }, joined([
    labels.some((label) => label.includes("✗")) && "A red line under a bar marks a failed call.",
    hasEnergy ? "Energy rises while an agent makes like attempts that get nothing new, and falls when it makes progress. "
      + `It warns at ${thresholds[0]}, and is unstable from ${thresholds[1]}.`
      : "Energy, which rises while an agent makes like attempts that get nothing new, never rose.",
    isBelow && "This run's verdict does not rest on energy.",
    "onset" in marks && "The onset is where the trouble began.",
  ], " "));
}

const middle = (at, slot) => LEFT + (at + 0.5) * slot;
const rule = (y, right, kind) => svg("line", { x1: LEFT, x2: right, y1: y, y2: y, class: kind });
const byAgent = ({ agentPlaces }) => [...Map.groupBy(agentPlaces.keys(), (at) => agentPlaces[at])];

// Returns the height of a value, and the panel's axis.
function axis(title, { top, bottom }, peak, right) {
  const rough = (peak || 1) / 2;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((n) => n * magnitude >= rough) * magnitude;
  const y = (value) => bottom - (value / (2 * step)) * (bottom - top);
  const lines = (peak ? [0, step, 2 * step] : [0]).map((value) =>
    [rule(y(value), right, "grid"), svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, short(value))]);
  return [y, [lines, svg("text", { x: 0, y: top - 12, class: "title" }, title)]];
}

function tokenPanel(detail, slot) {
  const { tokens, labels } = detail;
  const peak = largest(tokens);
  const [y, lines] = axis(peak ? "Tokens" : "Tokens are unknown", TOKEN_PANEL, peak, LEFT + slot * tokens.length);
  const half = Math.min(slot * (slot > 3 ? 0.38 : 0.5), 16);
  const bar = (at, from, to) => `M${middle(at, slot) - half},${from}V${to}h${2 * half}V${from}z`;
  const failed = [...labels.keys()].filter((at) => labels[at].includes("✗"));
  return [
    lines,
    byAgent(detail).map(([agent, own]) =>
      svg("path", { class: `bar ${hue(agent)}`, d: own.map((at) => bar(at, y(0), y(tokens[at]))).join("") })),
    svg("path", { class: "failures", d: failed.map((at) => bar(at, y(0) + 2, y(0) + 6)).join("") }),
  ];
}

function energyPanel(detail, slot) {
  const { energies, thresholds, marks } = detail;
  const right = LEFT + slot * energies.length;
  const [y, lines] = axis("Energy", ENERGY_PANEL, Math.max(thresholds[1], largest(energies)), right);
  const [name, limit] = "warning" in marks ? ["warning", thresholds[0]] : ["unstable", thresholds[1]];
  const series = byAgent(detail).map(([agent, own]) => {
    const points = own.filter((at) => energies[at] !== null).map((at) => `${middle(at, slot)},${y(energies[at])}`);
    return svg("g", { class: hue(agent) },
      svg("polyline", { class: "energy", points: points.join(" ") }),
      slot > 8 && svg("path", { class: "energy dots", d: points.map((point) => `M${point}h0`).join("") }));
  });
  return [lines, rule(y(limit), right, "limit"), series,
    svg("text", { x: LEFT + 4, y: y(limit) - 5, class: "halo" }, `${name} from ${limit}`)];
}

// The first mark's label hangs left and the second's right, so that they never meet.
function marksOf({ marks, numbers }, slot, bottom) {
  const [room, width] = [128, LEFT + slot * numbers.length];
  const inOrder = Object.entries(marks).sort(([, a], [, b]) => a - b);
  let taken = 0;
  return inOrder.map(([name, at], place) => {
    const x = middle(at, slot);
    const hangsLeft = place < inOrder.length - 1;
    const labelX = hangsLeft ? clamp(x - 4, room, width - room) : clamp(x + 4, taken + 8, width - room);
    taken = labelX;
    return svg("g", { class: `mark ${name}` },
      svg("line", { x1: x, x2: x, y1: 16, y2: bottom }),
      svg("text", { x: labelX, y: 12, "text-anchor": hangsLeft ? "end" : "start" }, `${name}, turn ${numbers[at]}`));
  });
}

// Each agent counts its own turns, so the axis shows those of one: the flagged agent, or else the busiest.
function axisAgent(detail) {
  const flagged = detail.agentPlaces[detail.marks.alarm ?? detail.marks.warning];
  return flagged ?? byAgent(detail).sort(([, a], [, b]) => b.length - a.length)[0][0];
}

function ticksOf(detail, slot, bottom) {
  const { numbers, agentPlaces } = detail;
  const [agent, right, room] = [axisAgent(detail), LEFT + slot * numbers.length, 34];
  const every = [1, 2, 5, 10, 20, 50, 100].find((n) => n * slot >= room) ?? 100 * Math.ceil(0.5 / slot);
  const ticks = [];
  let taken = -Infinity;
  numbers.forEach((number, at) => {
    const x = Math.min(middle(at, slot), right - 10);
    if (agentPlaces[at] !== agent || number % every || x - taken < 0.7 * room) return;
    ticks.push(svg("text", { x: (taken = x), y: bottom + 20, "text-anchor": "middle" }, String(number)));
  });
  return [svg("text", { x: 0, y: bottom + 20, class: "title" }, "Turn"), svg("g", { class: "numbers" }, ticks)];
}
