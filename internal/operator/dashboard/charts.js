
// The charts: a bar for each minute.

const count = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const millis = (ms) => (ms < 1000 ? `${ms < 10 ? ms : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function chart({ title, colour, headline, minutes, series, format }) {
  const peak = Math.max(...minutes.map((minute) => minute[series[0]]));
  const bars = minutes.map((minute, x) => {
    const clock = new Date(minute.time).toLocaleTimeString([], { timeStyle: "short" });
    const rects = series.map((name, layer) => {
      const height = minute[name] && Math.max(2, (100 * minute[name]) / peak);
      return svg("rect", { x: x + 0.12, width: 0.76, y: 100 - height, height, class: layer < series.length - 1 && "faint" });
    });
    return svg("g", {}, svg("title", {}, `${clock}: ${series.map((name) => format(minute[name])).join(" and ")}`), rects);
  });
  const label = `${title}: ${headline}, at most ${format(peak)} in a minute`;
  return el(`figure.card.${colour}`, {},
    el("figcaption", {}, el("span.muted.small", {}, title), el("strong", {}, headline)),
    svg("svg", { viewBox: `0 0 ${minutes.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, bars),
    el("div.heading.muted.small", {}, el("span", {}, "1h ago"), el("span", {}, `peak ${format(peak)}`), el("span", {}, "now")));
}

function charts(minutes) {
  const sum = (name) => minutes.reduce((total, minute) => total + minute[name], 0);
  const [calls, errors] = [sum("calls"), sum("errors")];
  // typical returns the median of the minutes' values, with each minute weighted by its calls.
  function typical(name) {
    let callsSoFar = 0;
    for (const minute of minutes.toSorted((a, b) => a[name] - b[name])) {
      callsSoFar += minute.calls;
      if (callsSoFar >= calls / 2) return millis(minute[name]);
    }
  }
  const share = errors ? ` (${((100 * errors) / calls).toFixed(1)}%)` : "";
  return [
    { title: "Calls", colour: "calls", headline: count(calls), series: ["calls"], format: count },
    { title: "Errors", colour: "unhealthy", headline: count(errors) + share, series: ["errors"], format: count },
    { title: "Typical latency: median and 95th percentile", colour: "latency", headline: calls ? `${typical("p50_ms")} · ${typical("p95_ms")}` : "–", series: ["p95_ms", "p50_ms"], format: millis },
  ].map((spec) => chart({ ...spec, minutes }));
}
