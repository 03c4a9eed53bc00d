// No name from the recording enters a chart, since Plotly would read its tags.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const SIDES = [{ name: "recorded", color: "#2563eb" }, { name: "model", color: "#ea580c" }];
const OPTIONS = { displayModeBar: false, responsive: true };
const FONT = { family: "system-ui, sans-serif", size: 11, color: "#3a4560" };
const LEGEND = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" };

const axis = (own) => ({ gridcolor: "#e8ecf3", zerolinecolor: "#c4ccdc", fixedrange: true, ...own });
const titled = (text) => ({ title: { text, standoff: 4 } });
const wholeTicks = (count) => (count <= 12 ? { dtick: 1 } : {});

function chart(id, traces, xaxis, yaxis = {}, showlegend = false) {
  const margin = { l: 44, r: 8, t: showlegend ? 20 : 6, b: 34 };
  const layout = { margin, font: FONT, showlegend, legend: LEGEND, xaxis: axis(xaxis), yaxis: axis(yaxis) };
  Plotly.newPlot(id, traces, layout, OPTIONS);
}

for (const name of ["return", "length", "disagreement"].filter((key) => data.episodes[key])) {
  const marker = { color: SIDES[name === "disagreement" ? 1 : 0].color, size: 4 };
  const style = data.episodes.index.length > 300 ? { mode: "markers" } : { type: "bar" };
  const hovertemplate = "Episode %{x}: %{y}<extra></extra>";
  const trace = { x: data.episodes.index, y: data.episodes[name], marker, hovertemplate, ...style };
  chart(`by-${name}`, [trace], { ...titled("episode"), ...wholeTicks(data.episode_count) });
  byId(`by-${name}`).on("plotly_click", (event) => showEpisode(event.points[0].x));
}

data.actions.forEach((action, index) => {
  const traces = action.shares.map((y, side) => (
    { type: "bar", x: action.places, y, name: SIDES[side].name, marker: { color: SIDES[side].color } }
  ));
  const xaxis = action.choices ? { ...titled("choice"), ...wholeTicks(action.choices) } : titled("value");
  chart(`action-${index}`, traces, xaxis, { tickformat: ".0%", hoverformat: ".1%" }, traces.length > 1);
});

data.sensors.forEach((sensor, index) => {
  const ranges = {
    type: "bar",
    base: sensor.low,
    y: sensor.high.map((high, place) => high - sensor.low[place]),
    customdata: sensor.high,
    marker: { color: "#b3c9f9" },
    hovertemplate: "%{base} to %{customdata}<extra></extra>",
  };
  const marker = { color: SIDES[0].color, size: sensor.mean.length > 60 ? 3 : 6 };
  const means = { y: sensor.mean, mode: "markers", marker, hovertemplate: "%{x}: mean %{y}<extra></extra>" };
  chart(`sensor-${index}`, [ranges, means], { ...titled(sensor.unit), ...wholeTicks(sensor.mean.length) });
});
