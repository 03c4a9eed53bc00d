// No name from the recording enters a chart, since Plotly would read its tags.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const precise = (value) => value?.toLocaleString("en-US", { maximumSignificantDigits: 16 }) ?? "NaN";

// These colors show on a light page and on a dark one.
const COLORS = { recorded: "#3b82f6", model: "#ea580c", against: "#a855f7", reward: "#16a34a", faint: "#8892a8" };
const OPTIONS = { displayModeBar: false, responsive: true };
const LAYOUT = {
  font: { family: "system-ui, sans-serif", size: 11 },
  legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
  paper_bgcolor: "transparent",
  plot_bgcolor: "transparent",
};

const axis = (own) => ({ gridcolor: "#8892a833", zerolinecolor: "#8892a888", fixedrange: true, ...own });
const titled = (text) => ({ title: { text, standoff: 4 } });
const wholeTicks = (count) => (count <= 12 ? { dtick: 1 } : {});

function chart(id, traces, xaxis, yaxis = {}, showlegend = false) {
  const margin = { l: 44, r: 8, t: showlegend ? 20 : 6, b: 34 };
  Plotly.newPlot(id, traces, { ...LAYOUT, margin, showlegend, xaxis: axis(xaxis), yaxis: axis(yaxis) }, OPTIONS);
}

function histogram(id, { places, shares, choices }) {
  const traces = Object.entries(shares).map(([name, y]) => (
    { type: "bar", x: places, y, name, marker: { color: COLORS[name] } }
  ));
  const xaxis = choices ? { ...titled("choice"), ...wholeTicks(choices) } : titled("value");
  chart(id, traces, xaxis, { tickformat: ".0%", hoverformat: ".1%" }, traces.length > 1);
}

for (const name of ["return", "length", "disagreement"].filter((key) => data.episodes[key])) {
  const isShare = name === "disagreement";
  const points = { x: data.episodes.index, y: data.episodes[name] };
  const color = isShare ? COLORS.model : COLORS.recorded;
  const hovertemplate = `Episode %{x}: %{y:${isShare ? ".1%" : ",.15~g"}}<extra></extra>`;
  // Each has a dot, since a bar of height 0 does not show.
  const dots = { ...points, mode: "markers", marker: { color, size: 5 }, hovertemplate, cliponaxis: false };
  const bars = { ...points, type: "bar", marker: { color, opacity: 0.55 }, hovertemplate };
  const xaxis = { ...titled("episode"), ...wholeTicks(data.episode_count) };
  chart(`by-${name}`, points.x.length > 300 ? [dots] : [bars, dots], xaxis, isShare ? { tickformat: ".0%" } : {});
  byId(`by-${name}`).on("plotly_click", (event) => showEpisode(event.points[0].x));
}

data.actions.forEach((action, index) => histogram(`action-${index}`, action));
data.compared.forEach((each, index) => histogram(`compared-${index}`, each));

data.sensors.forEach((sensor, index) => {
  if (!sensor.low.length) return;
  const ranges = {
    type: "bar",
    base: sensor.low,
    y: sensor.high.map((high, place) => high - sensor.low[place]),
    customdata: sensor.high,
    marker: { color: COLORS.recorded, opacity: 0.4 },
    hovertemplate: "%{base} to %{customdata}<extra></extra>",
  };
  const marker = { color: COLORS.recorded, size: sensor.mean.length > 60 ? 3 : 6 };
  const means = { y: sensor.mean, mode: "markers", marker, hovertemplate: "%{x}: mean %{y}<extra></extra>" };
  chart(`sensor-${index}`, [ranges, means], { ...titled(sensor.unit), ...wholeTicks(sensor.mean.length) });
});
