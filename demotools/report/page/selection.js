const table = data.episodes;
const columns = ["index", "return", "length", "ending", "disagreement"].filter((key) => table[key]);

const rows = table.index.map((index, place) => {
  const row = document.createElement("tr");
  row.dataset.episode = index;
  row.classList.toggle("unplayable", !(index in data.playable));
  const tick = Object.assign(document.createElement("input"), { type: "checkbox", ariaLabel: `Keep episode ${index}` });
  row.insertCell().append(tick);
  for (const key of columns) {
    const value = table[key][place];
    row.insertCell().textContent = key === "disagreement" ? `${(100 * value).toFixed(1)}%` : value ?? "NaN";
  }
  row.addEventListener("click", (event) => (event.target === tick ? showCommand() : showEpisode(index)));
  return { row, tick, index, place };
});

// As "0,3,5-9". Episodes that are not listed lie in the gaps between rows.
function keptEpisodes() {
  const spans = [];
  const keep = (first, last) => {
    if (first > last) return;
    if (spans.length && spans.at(-1)[1] === first - 1) spans.at(-1)[1] = last;
    else spans.push([first, last]);
  };
  let next = 0;
  for (const { index, tick } of [...rows, { index: data.episode_count }]) {
    if (byId("unlisted")?.checked) keep(next, index - 1);
    if (tick?.checked) keep(index, index);
    next = index + 1;
  }
  return spans.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

function showCommand() {
  const [kept, shell] = [keptEpisodes(), byId("shell").value];
  const quoted = shell === "PowerShell" ? `'${kept}'` : kept;
  byId("command").textContent = kept ? `${data.commands[shell]} --episodes ${quoted}` : "# No episode is ticked.";
}

function sortBy(key, order) {
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.dataset.order = button.dataset.sort === key ? order : "";
  }
  const value = (each) => table[key][each.place];
  const sorted = [...rows].sort((a, b) => order * ((value(a) > value(b)) - (value(a) < value(b))));
  byId("rows").replaceChildren(...sorted.map((each) => each.row));
  return sorted;
}

for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => sortBy(button.dataset.sort, button.dataset.order === "1" ? -1 : 1));
}
const TICKINGS = { "tick-all": () => true, "tick-none": () => false, "tick-others": (was) => !was };
for (const [id, becomes] of Object.entries(TICKINGS)) {
  byId(id).addEventListener("click", () => {
    for (const tick of document.querySelectorAll("[type=checkbox]")) tick.checked = becomes(tick.checked);
    showCommand();
  });
}
byId("shell").addEventListener("change", showCommand);
byId("unlisted")?.addEventListener("change", showCommand);

const firstOrder = table.disagreement ? sortBy("disagreement", -1) : sortBy("index", 1);
showEpisode(firstOrder.find((each) => each.index in data.playable).index);
showCommand();
