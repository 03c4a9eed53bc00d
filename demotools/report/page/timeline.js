const MARGIN = { l: 118, r: 10, t: 26, b: 36 };
const ROW_PIXELS = 64;

function sensorTrace(episode) {
  const shades = Array.from(atob(episode.values), (letter) => (letter === "\xff" ? null : letter.charCodeAt(0)));
  const count = episode.value_steps.length;
  const z = data.value_labels.map((_, row) => shades.slice(row * count, (row + 1) * count));
  const colorscale = [[0, "#dfe6f3"], [1, "#1e3a8a"]];
  const style = { zmin: 0, zmax: 254, colorscale, showscale: false, hovertemplate: "%{y}<extra></extra>" };
  return { type: "heatmap", x: episode.value_steps, y: data.value_labels, z, ...style };
}

function timelineRows(episode) {
  const line = (y, name, color, showlegend) => (
    { y, name, showlegend, mode: y.length > 1 ? "lines" : "markers", line: { color, width: 1.5, shape: "hvh" } }
  );
  const rows = data.actions.map((action, index) => ({
    title: action.title,
    height: data.actions.length > 12 ? 0.5 : 1,
    axis: action.choices
      ? { range: [-0.4, action.choices - 0.6], ...(action.choices <= 4 ? { dtick: 1 } : { nticks: 4 }) }
      : { range: [1.15 * action.places[0], 1.15 * action.places.at(-1)], nticks: 3 },
    traces: Object.entries(episode.actions).map(([name, own]) => line(own[index], name, COLORS[name], !index)),
  }));
  if (episode.acted_by) {
    const isAgent = episode.acted_by.map((who) => Number(who !== 1));
    const own = { range: [-0.4, 1.4], tickvals: [0, 1], ticktext: ["agent", "teacher"] };
    rows.unshift({ title: "Who acts", axis: own, traces: [line(isAgent, "who acts", COLORS.against, false)] });
  }
  const rewards = [line(episode.reward, "reward", COLORS.reward, true), line(episode.earned, "total so far", COLORS.faint, true)];
  rows.push({ title: "Reward", axis: { nticks: 3 }, traces: rewards });
  if (episode.progress) {
    const traces = [line(episode.progress, "learned progress", COLORS.against, true)];
    rows.push({ title: "Progress", axis: { range: [-0.05, 1.05], nticks: 3 }, traces });
  }
  if (data.value_labels.length) {
    const own = { showticklabels: false, autorange: "reversed", ticks: "" };
    const height = Math.min(2 + Math.floor(data.value_labels.length / 64), 6);
    rows.push({ title: "Sensor values<br>(dark is high,<br>blank is NaN)", axis: own, traces: [sensorTrace(episode)], height });
  }
  return rows;
}

function drawTimeline(episode) {
  const rows = timelineRows(episode);
  const total = rows.reduce((sum, row) => sum + (row.height ?? 1), 0);
  const range = [0.5, episode.length + 0.5];
  const xaxis = axis({ ...titled("step"), ...wholeTicks(episode.length), range, anchor: "free", position: 0 });
  const height = total * ROW_PIXELS + MARGIN.t + MARGIN.b;
  const layout = { ...LAYOUT, height, margin: { ...MARGIN, autoexpand: false }, xaxis, annotations: [] };
  const traces = [];
  let above = 0;
  rows.forEach((row, index) => {
    const suffix = index ? index + 1 : "";
    const domain = [1 - (above + (row.height ?? 1) - 0.08) / total, 1 - (above + 0.08) / total];
    above += row.height ?? 1;
    layout[`yaxis${suffix}`] = axis({ domain, ...row.axis });
    const place = { xref: "paper", yref: "paper", x: 0, xshift: -MARGIN.l, y: (domain[0] + domain[1]) / 2 };
    layout.annotations.push({ text: row.title, showarrow: false, xanchor: "left", yanchor: "middle", align: "left", ...place });
    traces.push(...row.traces.map((trace) => ({ x: episode.steps, yaxis: `y${suffix}`, ...trace })));
  });
  byId("traces").style.height = `${height}px`;
  Plotly.react("traces", traces, layout, OPTIONS);
}

function moveCursor(episode, step) {
  const share = (step - 0.5) / episode.length;
  byId("cursor").style.left = `calc(${MARGIN.l - 1}px + (100% - ${MARGIN.l + MARGIN.r}px) * ${share})`;
}

function stepUnder(episode, event) {
  const box = byId("timeline").getBoundingClientRect();
  return 0.5 + (episode.length * (event.clientX - box.left - MARGIN.l)) / (box.width - MARGIN.l - MARGIN.r);
}
