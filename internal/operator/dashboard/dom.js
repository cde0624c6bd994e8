// Building the page. Text only ever becomes a text node, so nothing that an upstream says can be markup.

const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// el("li.event.small", {title}, ...children)
function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || undefined, ...attributes }, children);
}

const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const drawn = new WeakMap();

// show redraws a part only if its data has changed. Focus, scrolling and open details stay with their data-key.
function show(node, data, build) {
  const signature = JSON.stringify(data);
  if (drawn.get(node) === signature) return;
  drawn.set(node, signature);
  const keyOf = (child) => child.dataset.key;
  const focused = node.contains(document.activeElement) && keyOf(document.activeElement);
  const open = new Set([...node.querySelectorAll("details[open] > summary")].map(keyOf));
  const top = node.scrollTop;
  node.replaceChildren(...[build()].flat(Infinity).filter(Boolean));
  for (const child of node.querySelectorAll("[data-key]")) {
    if (open.has(keyOf(child))) child.parentNode.open = true;
    if (keyOf(child) === focused) child.focus({ preventScroll: true });
  }
  node.scrollTop = top;
}

// How far the gateway's clock is ahead of this one.
let skew = 0;

function span(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  return s < 172800 ? `${Math.floor(s / 3600)}h ${Math.floor((s % 3600) / 60)}m` : `${Math.floor(s / 86400)}d`;
}

const phrases = {
  ago: (past) => `${span(past)} ago`,
  since: (past) => span(past),
  retry: (past) => (past < 0 ? `retry in ${span(-past)}` : "retry due"),
  expiry: (past) => (past < 0 ? `${span(-past)} left` : "expired"),
};

function retime(node) {
  const text = phrases[node.dataset.phrase](Date.now() + skew - Date.parse(node.dateTime));
  if (node.textContent !== text) node.textContent = text;
  return node;
}

// when returns a time that keeps counting by itself.
const when = (phrase, at) => retime(el("time", { datetime: at, title: new Date(at).toLocaleString(), "data-phrase": phrase }));
setInterval(() => document.querySelectorAll("time").forEach(retime), 1000);
