// The charts: a bar for each minute.

function chart({ name, colour, headline, minutes, series, format }) {
  const peak = Math.max(...minutes.map((minute) => minute[series[0]]));
  const bars = minutes.map((minute, x) => {
    const rects = series.map((member, layer) => {
      const height = minute[member] && Math.max(2, (100 * minute[member]) / peak);
      return h("rect", { x: x + 0.12, width: 0.76, y: 100 - height, height, class: layer < series.length - 1 && "faint" });
    });
    const clock = new Date(minute.time).toLocaleTimeString([], { timeStyle: "short" });
    return h("g", {}, h("title", {}, `${clock}: ${series.map((member) => format(minute[member])).join(" and ")}`), rects);
  });
  return h(`figure.card.${colour}`, { "data-chart": series[0] },
    h("figcaption", {}, h("span.muted.small", {}, name), h("strong", {}, headline)),
    h("svg", { viewBox: `0 0 ${minutes.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `At most ${format(peak)} in a minute` }, bars),
    h("div.heading.muted.small", {}, h("span", {}, "1h ago"), peak > 0 && h("span", {}, `peak ${format(peak)}`), h("span", {}, "now")));
}

function charts({ minutes, total }) {
  const withShare = (n) => (n ? `${count(n)} (${((100 * n) / total.calls).toFixed(1)}%)` : "0");
  const latency = total.calls ? `${millis(total.p50_ms)} · ${millis(total.p95_ms)}` : "–";
  return h("div.charts", {}, [
    { name: "Requests", colour: "calls", headline: count(total.calls), series: ["calls"], format: count },
    { name: "Failures: no answer", colour: "unhealthy", headline: withShare(total.errors), series: ["errors"], format: count },
    { name: "Tool errors: an error as the answer", colour: "degraded", headline: withShare(total.tool_errors), series: ["tool_errors"], format: count },
    { name: "Latency: median and 95th percentile", colour: "latency", headline: latency, series: ["p95_ms", "p50_ms"], format: millis },
  ].map((spec) => chart({ ...spec, minutes })));
}
