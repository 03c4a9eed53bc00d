// A "place" is an index into the steps that the page holds, which may be a sample.
const STEPS_A_SECOND = 15;
const scrubber = byId("scrubber");
const ACTORS = ["the demonstrator", "the agent", "a correction", "a label"];
let episode = null;
let episodeKey = null;
let timer = null;

function showFrames(step) {
  if (!data.cameras.length) return;
  const frame = episode.frame_steps.findLastIndex((each) => each <= step);
  const own = episode.frame_steps[frame];
  document.querySelectorAll(".camera").forEach((image, camera) => {
    image.src = episode.frames[camera][frame];
    image.classList.toggle("earlier", own !== step);
  });
  const why = own === step ? "" : ": this page has no frame of the current step";
  byId("frame-note").textContent = episode.frame_steps.length < episode.steps.length ? `Frame of step ${precise(own)}${why}` : "";
}

function showPlace(wanted) {
  const place = Math.min(Math.max(wanted, 0), episode.steps.length - 1);
  const step = episode.steps[place];
  scrubber.value = place;
  scrubber.ariaValueText = byId("step").textContent = `step ${precise(step)} of ${precise(episode.length)}`;
  moveCursor(episode, step);
  showFrames(step);
  const parts = data.actions.map((action, index) => {
    const [recorded, model] = Object.values(episode.actions).map((own) => own[index][place] ?? "NaN");
    return `${action.title}: ${recorded}${model === undefined ? "" : ` (model ${model})`}`;
  });
  if (episode.acted_by) parts.unshift(`Acted by: ${ACTORS[episode.acted_by[place]]}`);
  parts.push(`Reward: ${precise(episode.reward[place])}`, `Total so far: ${precise(episode.earned[place])}`);
  byId("now").textContent = parts.join("  \u00b7  ");
  saveSoon();
}

function showNearestStep(step) {
  const gaps = episode.steps.map((each) => Math.abs(each - step));
  showPlace(gaps.indexOf(Math.min(...gaps)));
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  const next = () => (scrubber.value === scrubber.max ? setPlaying(false) : showPlace(Number(scrubber.value) + 1));
  timer = isPlaying ? setInterval(next, 1000 / STEPS_A_SECOND / byId("speed").value) : null;
  byId("play").textContent = isPlaying ? "Pause" : "Play";
  if (isPlaying) byId("screen").scrollIntoView({ block: "nearest" });
}

function stepBy(count) {
  setPlaying(false);
  showPlace(Number(scrubber.value) + count);
}

// An episode of the second set has the key "against N".
function showEpisode(index) {
  const key = String(index);
  if (!(key in data.playable) || key === episodeKey) return;
  [episode, episodeKey] = [data.playable[key], key];
  setPlaying(false);
  const isAgainst = key.startsWith("against");
  const file = data.episodes.file?.[data.episodes.index.indexOf(Number(key))];
  byId("playing").textContent = isAgainst ? `Episode ${key.split(" ")[1]} of the second set` : `Episode ${key}${file ? ` of ${file}` : ""}`;
  byId("cutting").style.display = isAgainst ? "none" : "";
  beginCut(null);
  scrubber.max = episode.steps.length - 1;
  for (const row of byId("rows").children) row.classList.toggle("playing", row.dataset.episode === key);
  drawTimeline(episode);
  showPlace(0);
}

scrubber.addEventListener("input", () => showPlace(Number(scrubber.value)));
byId("back").addEventListener("click", () => stepBy(-1));
byId("forward").addEventListener("click", () => stepBy(1));
byId("speed").addEventListener("change", () => setPlaying(Boolean(timer)));
function togglePlaying() {
  if (scrubber.value === scrubber.max) showPlace(0);
  setPlaying(!timer);
}
byId("play").addEventListener("click", togglePlaying);
// Space would otherwise press an episode's button again, or scroll the player away.
for (const type of ["keydown", "keyup"]) {
  document.addEventListener(type, (event) => {
    const isOwn = event.target.matches("body, #scrubber, #rows button, #back, #forward");
    if (event.key !== " " || !isOwn) return;
    event.preventDefault();
    if (type === "keydown" && !event.repeat) togglePlaying();
  });
}
byId("timeline").addEventListener("click", (event) => showNearestStep(stepUnder(episode, event)));
for (const button of document.querySelectorAll("[data-show]")) {
  button.addEventListener("click", () => {
    showEpisode(button.dataset.show);
    showNearestStep(Number(button.dataset.step));
    byId("screen").scrollIntoView();
    scrubber.focus();
  });
}
