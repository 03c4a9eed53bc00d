const MARGIN = { l: 130, r: 10, t: 26, b: 36 };
const ROW_PIXELS = 64;
const STEPS_A_SECOND = 15;
const scrubber = byId("scrubber");
let episode = null;
let timer = null;

function sensorTrace() {
  const shades = Array.from(atob(episode.values), (letter) => letter.charCodeAt(0));
  const count = episode.steps.length;
  const z = data.value_labels.map((_, row) => shades.slice(row * count, (row + 1) * count));
  const hovertemplate = "%{y}<extra></extra>";
  const colorscale = [[0, "#f4f6fa"], [1, "#1e3a8a"]];
  return { type: "heatmap", z, y: data.value_labels, zmin: 0, zmax: 255, colorscale, showscale: false, hovertemplate };
}

function timelineRows() {
  const line = (y, name, color, showlegend) => (
    { y, name, showlegend, mode: y.length > 1 ? "lines" : "markers", line: { color, width: 1.5, shape: "hvh" } }
  );
  const rows = data.actions.map((action, index) => ({
    title: action.title,
    axis: action.choices
      ? { range: [-0.4, action.choices - 0.6], ...(action.choices <= 4 ? { dtick: 1 } : { nticks: 4 }) }
      : { range: [1.15 * action.places[0], 1.15 * action.places.at(-1)], nticks: 3 },
    traces: episode.actions.map((own, side) => line(own[index], SIDES[side].name, SIDES[side].color, !index)),
  }));
  const rewards = [line(episode.reward, "reward", "#15803d", true), line(episode.earned, "total so far", "#9aa5bd", true)];
  rows.push({ title: "Reward", axis: { nticks: 3 }, traces: rewards });
  if (data.value_labels.length) {
    const own = { showticklabels: false, autorange: "reversed", ticks: "" };
    rows.push({ title: "Sensor values<br>(dark is high)", axis: own, traces: [sensorTrace()], height: 2 });
  }
  return rows;
}

function drawTimeline() {
  const rows = timelineRows();
  const total = rows.reduce((sum, row) => sum + (row.height ?? 1), 0);
  const xaxis = axis({ ...titled("step"), range: [-0.5, episode.steps.at(-1) + 0.5], anchor: "free", position: 0 });
  const height = total * ROW_PIXELS + MARGIN.t + MARGIN.b;
  const layout = { height, margin: MARGIN, font: FONT, legend: LEGEND, xaxis, annotations: [] };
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

function showStep(place) {
  scrubber.value = place;
  const step = episode.steps[place];
  const last = episode.steps.at(-1);
  byId("step").textContent = `step ${step} of ${last}`;
  byId("cursor").style.left = `calc(${MARGIN.l - 1}px + (100% - ${MARGIN.l + MARGIN.r}px) * ${(step + 0.5) / (last + 1)})`;
  const frame = episode.frame_steps.findLastIndex((each) => each <= step);
  document.querySelectorAll(".camera").forEach((image, camera) => { image.src = episode.frames[camera][frame]; });
  const parts = data.actions.map((action, index) => {
    const [recorded, model] = episode.actions.map((own) => own[index][place] ?? "NaN");
    return `${action.title}: ${recorded}${model === undefined ? "" : ` (model ${model})`}`;
  });
  byId("now").textContent = [...parts, `Reward: ${episode.reward[place] ?? "NaN"}`].join("  \u00b7  ");
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  const next = () => {
    const place = Number(scrubber.value) + 1;
    if (place < episode.steps.length) showStep(place);
    else setPlaying(false);
  };
  timer = isPlaying ? setInterval(next, 1000 / STEPS_A_SECOND) : null;
  byId("play").textContent = isPlaying ? "Pause" : "Play";
}

function showEpisode(index) {
  if (!(index in data.playable)) return;
  episode = data.playable[index];
  setPlaying(false);
  byId("playing").textContent = `Episode ${index}`;
  scrubber.max = episode.steps.length - 1;
  for (const row of byId("rows").children) row.classList.toggle("playing", Number(row.dataset.episode) === index);
  drawTimeline();
  showStep(0);
}

scrubber.addEventListener("input", () => showStep(Number(scrubber.value)));
byId("play").addEventListener("click", () => {
  if (scrubber.value === scrubber.max) showStep(0);
  setPlaying(!timer);
});
byId("timeline").addEventListener("click", (event) => {
  const box = byId("timeline").getBoundingClientRect();
  const share = (event.clientX - box.left - MARGIN.l) / (box.width - MARGIN.l - MARGIN.r);
  showStep(Math.min(Math.max(Math.floor(share * episode.steps.length), 0), episode.steps.length - 1));
});
