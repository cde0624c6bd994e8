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

// show redraws a node only if its data has changed. It keeps the scroll position, and restores focus and open <details> by data-key.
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

// How far the gateway's clock is ahead of the browser's, in milliseconds.
let clockSkew = 0;

function formatDuration(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  return s < 172800 ? `${Math.floor(s / 3600)}h ${Math.floor((s % 3600) / 60)}m` : `${Math.floor(s / 86400)}d`;
}

const phrases = {
  ago: (past) => `${formatDuration(past)} ago`,
  since: (past) => formatDuration(past),
  retry: (past) => (past < 0 ? `retry in ${formatDuration(-past)}` : "retry due"),
  expiry: (past) => (past < 0 ? `${formatDuration(-past)} left` : "expired"),
};

function updateTime(node) {
  const text = phrases[node.dataset.phrase](Date.now() + clockSkew - Date.parse(node.dateTime));
  if (node.textContent !== text) node.textContent = text;
  return node;
}

// liveTime returns a <time> element whose text is updated every second.
const liveTime = (phrase, at) => updateTime(el("time", { datetime: at, title: new Date(at).toLocaleString(), "data-phrase": phrase }));
setInterval(() => document.querySelectorAll("time").forEach(updateTime), 1000);
