// A "place" is an index into the steps that the page holds, which may be a sample.
const STEPS_A_SECOND = 15;
const scrubber = byId("scrubber");
let episode = null;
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
  parts.push(`Reward: ${precise(episode.reward[place])}`, `Total so far: ${precise(episode.earned[place])}`);
  byId("now").textContent = parts.join("  \u00b7  ");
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
}

function stepBy(count) {
  setPlaying(false);
  showPlace(Number(scrubber.value) + count);
}

function showEpisode(index) {
  if (!(index in data.playable)) return;
  episode = data.playable[index];
  setPlaying(false);
  byId("playing").textContent = `Episode ${index}`;
  scrubber.max = episode.steps.length - 1;
  for (const row of byId("rows").children) row.classList.toggle("playing", Number(row.dataset.episode) === index);
  drawTimeline(episode);
  showPlace(0);
}

scrubber.addEventListener("input", () => showPlace(Number(scrubber.value)));
byId("back").addEventListener("click", () => stepBy(-1));
byId("forward").addEventListener("click", () => stepBy(1));
byId("speed").addEventListener("change", () => setPlaying(Boolean(timer)));
byId("play").addEventListener("click", () => {
  if (scrubber.value === scrubber.max) showPlace(0);
  setPlaying(!timer);
});
byId("timeline").addEventListener("click", (event) => showNearestStep(stepUnder(episode, event)));
for (const button of document.querySelectorAll("[data-show]")) {
  button.addEventListener("click", () => {
    showEpisode(Number(button.dataset.show));
    showNearestStep(Number(button.dataset.step));
    byId("player").scrollIntoView();
    scrubber.focus();
  });
}
