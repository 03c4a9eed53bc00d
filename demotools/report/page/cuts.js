// Ranges of steps to cut out, as `edit --cut` takes them: "EPISODE:FIRST-LAST".
let cuts = [];
let cutStart = null;
const currentStep = () => episode.steps[Number(scrubber.value)];

function beginCut(step) {
  cutStart = step;
  byId("cut-to").disabled = step === null;
  byId("cut-from").textContent = step === null ? "From this step" : `From step ${step}`;
}

function showCuts() {
  const buttons = cuts.map((cut) => {
    const button = Object.assign(document.createElement("button"), { textContent: `${cut} \u00d7`, ariaLabel: `Undo the cut ${cut}` });
    button.addEventListener("click", () => {
      cuts = cuts.filter((each) => each !== cut);
      showCommand();
    });
    return button;
  });
  byId("cuts").replaceChildren(...buttons);
}

byId("cut-from").addEventListener("click", () => beginCut(currentStep()));
byId("cut-to").addEventListener("click", () => {
  const [first, last] = [cutStart, currentStep()].sort((a, b) => a - b);
  cuts = [...new Set([...cuts, `${episodeKey}:${first}-${last}`])];
  beginCut(null);
  byId("purpose").value = "cut";
  showCommand();
});
