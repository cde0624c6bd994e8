// Numbers, times and untrusted text, as people read them.

const count = new Intl.NumberFormat("en").format;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const millis = (ms) => (ms < 1000 ? `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
const words = (name) => name.replaceAll("_", " ");

// How far the gateway's clock is ahead of the browser's, in milliseconds.
let clockSkew = 0;
const gatewayNow = () => Date.now() + clockSkew;

function duration(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  return s < 172800 ? `${Math.floor(s / 3600)}h ${Math.floor((s % 3600) / 60)}m` : `${Math.floor(s / 86400)}d`;
}

const timeNode = (at, text) => h("time", { datetime: at, title: new Date(at).toString() }, text);

// relative returns "5m ago" or "in 5m".
function relative(at) {
  const past = gatewayNow() - Date.parse(at);
  return timeNode(at, past < -1000 ? `in ${duration(-past)}` : `${duration(past)} ago`);
}

const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" }).format;
const dayOfYear = new Intl.DateTimeFormat([], { month: "short", day: "numeric" }).format;

// clockTime leaves out the date if that is today's.
function clockTime(at) {
  const date = new Date(at);
  return timeNode(at, date.toDateString() === new Date().toDateString() ? timeOfDay(date) : `${dayOfYear(date)}, ${timeOfDay(date)}`);
}

// localTime returns a time as a datetime-local field takes it.
const localTime = (at) => new Date(Date.parse(at) - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

// visible escapes the invisible characters with which a text could hide something from its reader.
const visible = (text) => String(text ?? "").replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
