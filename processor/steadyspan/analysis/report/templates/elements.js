// Figures and elements. Names and messages come from spans, so they only ever enter the page as text nodes.

const $ = (selector) => document.querySelector(selector);

const whole = new Intl.NumberFormat("en").format;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
const dollars = (amount) => (amount > 0 && amount < 0.01 ? "<$0.01" : money(amount));
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const moment = (seconds) => (seconds ? new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ") : "unknown");
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);
const joined = (parts, between = " · ") => parts.filter(Boolean).join(between);

// A child that is null, false or empty is left out, so `condition && child` works.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($(".brand svg").namespaceURI, tag), attributes, children);

function show(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const stateBadge = (state) => html("span", { class: `state ${state}`, title: data.meanings[state] }, state);
const patternBadge = (name) => html("span", { class: `pattern ${name}`, title: data.meanings[name] }, name);

function copyButton(what, text) {
  const button = html("button", { type: "button", class: "copy", "aria-label": `Copy ${what}` }, "Copy");
  button.onclick = async (event) => {
    event.stopPropagation();
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      // A page served over plain HTTP has no clipboard, but may still answer a copy command.
      const answer = (copy) => {
        copy.clipboardData.setData("text/plain", text);
        copy.preventDefault();
      };
      document.addEventListener("copy", answer);
      const isCopied = document.execCommand("copy");
      document.removeEventListener("copy", answer);
      if (!isCopied) return prompt(`Copy the ${what}:`, text);
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return button;
}

// Lets a mouse, a finger and the arrow keys choose one of `count` places. Returns a way to choose one.
function chooser(figure, count, placeAt, onChoice) {
  let current = 0;
  const choose = (place) => onChoice((current = clamp(place, 0, count - 1)));
  figure.onpointerdown = figure.onpointermove = (event) =>
    choose(placeAt(event.clientX - figure.getBoundingClientRect().left));
  figure.onkeydown = (event) => {
    const place = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: count }[event.key];
    if (place === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(place);
  };
  return choose;
}
