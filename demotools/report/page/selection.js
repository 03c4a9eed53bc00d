const table = data.episodes;
const CELLS = {
  return: precise,
  length: precise,
  ending: String,
  mark: String,
  disagreement: (share) => `${(100 * share).toFixed(1)}%`,
  file: String,
};
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
let sorting = table.disagreement ? ["disagreement", -1] : ["index", 1];

const rows = table.index.map((index, place) => {
  const row = element("tr");
  const canPlay = index in data.playable;
  row.dataset.episode = index;
  row.classList.toggle("unplayable", !canPlay);
  // Else the browser would restore ticks by their position, which sorting changes.
  const tick = element("input", { type: "checkbox", ariaLabel: `Keep episode ${index}`, autocomplete: "off" });
  tick.checked = table.mark?.[place] === "good";
  row.insertCell().append(tick);
  row.insertCell().append(canPlay ? element("button", { textContent: index, ariaLabel: `Open episode ${index}` }) : index);
  for (const [key, format] of Object.entries(CELLS).filter(([name]) => table[name])) {
    row.insertCell().textContent = format(table[key][place]);
  }
  row.addEventListener("click", (event) => (event.target === tick ? showCommand() : showEpisode(index)));
  return { row, tick, index, place };
});

// As "0,3,5-9". Episodes that are not listed lie in the gaps between rows.
function keptEpisodes(ticked = true) {
  const spans = [];
  const keep = (first, last) => {
    if (first > last) return;
    if (spans.length && spans.at(-1)[1] === first - 1) spans.at(-1)[1] = last;
    else spans.push([first, last]);
  };
  let next = 0;
  for (const { index, tick } of [...rows, { index: data.episode_count }]) {
    if (ticked && byId("unlisted")?.checked) keep(next, index - 1);
    if (tick?.checked === ticked) keep(index, index);
    next = index + 1;
  }
  return spans.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

// Episodes that are not listed were not looked at, so they keep the marks that they have.
function badEpisodes(shell) {
  const others = keptEpisodes(false);
  return others && ` --bad ${shell === "PowerShell" ? `'${others}'` : others}`;
}

function showCommand() {
  const [kept, shell] = [keptEpisodes(), byId("shell").value];
  const quoted = (list) => (shell === "PowerShell" ? `'${list}'` : list);
  const purpose = byId("purpose").value;
  const flags = {
    keep: kept && `--episodes ${quoted(kept)}`,
    mark: kept && `--good ${quoted(kept)}${badEpisodes(shell)}`,
    cut: cuts.length && `--cut ${quoted(cuts.join(","))}`,
  }[purpose];
  const nothing = purpose === "cut" ? "# No steps are chosen." : "# No episode is ticked.";
  byId("command").textContent = flags ? `${data.commands[purpose][shell]} ${flags}` : nothing;
  showCuts();
  byId("copied").textContent = "";
  saveState();
}

// In the history entry, so that Back and a reload bring it back.
function saveState() {
  const ticked = rows.filter(({ tick }) => tick.checked).map(({ index }) => index);
  const state = { ticked, sorting, shell: byId("shell").value, purpose: byId("purpose").value, unlisted: byId("unlisted")?.checked };
  const playing = { episode: episodeKey, place: Number(scrubber.value), cuts };
  history.replaceState({ ...state, ...playing, recording: data.checksum }, "");
}

// Browsers limit how often the history may change, and playing changes the step many times a second.
let savedAt = 0;
let saveTimer = null;
function saveSoon() {
  clearTimeout(saveTimer);
  if (timer && Date.now() - savedAt < 500) {
    saveTimer = setTimeout(saveState, 500);
  } else {
    savedAt = Date.now();
    saveState();
  }
}

function restoreState(state) {
  if (!state) return;
  const ticked = new Set(state.ticked);
  for (const { tick, index } of rows) tick.checked = ticked.has(index);
  if (table[state.sorting[0]]) sorting = state.sorting;
  byId("shell").value = state.shell;
  byId("purpose").value = state.purpose;
  cuts = state.cuts;
  if (byId("unlisted")) byId("unlisted").checked = state.unlisted;
}

function sortRows() {
  const [key, order] = sorting;
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentElement.ariaSort = button.dataset.sort !== key ? null : order > 0 ? "ascending" : "descending";
  }
  const value = (each) => table[key][each.place] ?? -Infinity;
  const sorted = [...rows].sort((a, b) => order * ((value(a) > value(b)) - (value(a) < value(b))));
  byId("rows").replaceChildren(...sorted.map((each) => each.row));
  return sorted;
}

function focusBeside(control, direction) {
  const row = control.closest("tr")[direction];
  (row?.querySelector(control.tagName) ?? row?.querySelector("input"))?.focus();
}

const TABLE_KEYS = {
  ArrowUp: (control) => focusBeside(control, "previousElementSibling"),
  ArrowDown: (control) => focusBeside(control, "nextElementSibling"),
  ArrowLeft: () => stepBy(-1),
  ArrowRight: () => stepBy(1),
  Escape: () => byId("copy").focus(),
};
byId("rows").addEventListener("keydown", (event) => {
  if (!(event.key in TABLE_KEYS) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  TABLE_KEYS[event.key](event.target);
});

for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => {
    sorting = [button.dataset.sort, button.parentElement.ariaSort === "ascending" ? -1 : 1];
    sortRows();
    saveState();
  });
}
const TICKINGS = { "tick-all": () => true, "tick-none": () => false, "tick-others": (was) => !was };
for (const [id, becomes] of Object.entries(TICKINGS)) {
  byId(id).addEventListener("click", () => {
    for (const tick of document.querySelectorAll("[type=checkbox]")) tick.checked = becomes(tick.checked);
    showCommand();
  });
}
byId("tick-good").addEventListener("click", () => {
  for (const { tick, place } of rows) tick.checked = !table.failed[place];
  if (byId("unlisted")) byId("unlisted").checked = true;
  showCommand();
});
byId("purpose").addEventListener("change", showCommand);
byId("shell").addEventListener("change", showCommand);
byId("unlisted")?.addEventListener("change", showCommand);
byId("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copied").textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(byId("command"));
    byId("copied").textContent = "The browser refused. The command is selected, so press Ctrl+C.";
  }
});

// The page may have been written anew, for other recordings.
const earlier = history.state?.recording === data.checksum ? history.state : null;
restoreState(earlier);
const firstPlayable = sortRows().find((each) => each.index in data.playable).index;
showEpisode(earlier?.episode in data.playable ? earlier.episode : firstPlayable);
showPlace(earlier?.place ?? 0);
showCommand();
