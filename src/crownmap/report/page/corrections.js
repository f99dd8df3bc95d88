// The panel of corrections: keeping them in the browser, saving and loading the file, and what to run next.
"use strict";
const STORAGE_KEY = `crownmap corrections 1 ${location.pathname} ${data.sites}`;
let savedState = null, isStored = true, isRestoring = false;

function tell(message, isFault = false) {
  Object.assign(byId("told"), { textContent: message, hidden: !message, className: isFault ? "fault" : "" });
}

function store() {
  try {
    const rows = rowsOfEdits(edits.now);
    if (rows.length) localStorage.setItem(STORAGE_KEY, JSON.stringify(rows));
    else localStorage.removeItem(STORAGE_KEY);
    isStored = true;
  } catch {
    isStored = false;
    tell("This browser cannot keep your corrections. Save them before you leave the page.", true);
  }
}

function storedRows() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? [];
  } catch {
    return [];
  }
}

// `later` wins where both have edited a crown.
function merged(earlier, later) {
  const distinct = (items, text) => [...new Map(items.map((item) => [text(item), item])).values()];
  const isDrawnAgain = ({ crown }) => crown.isDrawn && [...later.crowns.values()].some((own) => own.crown.id === crown.id && boxesMeet(own.crown.box, crown.box));
  return {
    crowns: new Map([...[...earlier.crowns].filter(([, edit]) => !isDrawnAgain(edit)), ...later.crowns]),
    areas: distinct([...earlier.areas, ...later.areas], ({ view, box }) => view.number + wktOf(cornersOf(box))),
    strays: distinct([...earlier.strays, ...later.strays], JSON.stringify),
  };
}

// A large site's crowns take a moment to load. Meanwhile the rows wait as strays, so a new edit cannot lose them.
async function restore() {
  const rows = storedRows();
  edits.now = { crowns: new Map(), areas: [], strays: rows };
  const state = await editsOfRows(rows), isUntouched = !edits.count;
  Object.assign(edits, { past: [], undone: [] });
  isRestoring = isUntouched;
  edits.become(merged(state, { ...edits.now, strays: [] }));
  isRestoring = false;
}

async function loadCorrections(file) {
  try {
    const known = taxa.size, state = await editsOfRows(readCorrections(await file.text()));
    const added = [...taxa.keys()].slice(known), caution = added.length ? ` Taken as new species: “${added.join("”, “")}”.` : "";
    edits.commit(merged(edits.now, state));
    tell(`Loaded ${counted(state.crowns.size + state.areas.length, "correction")} from ${file.name}.${caution}`, added.length > 0);
  } catch (error) {
    tell(`${file.name} was not loaded: ${error.message}.`, true);
  }
}

async function saveCorrections() {
  const state = edits.now;
  download(new Blob([await correctionsCsv(state)], { type: "text/csv" }), "corrections.csv");
  savedState = state;
  tell("Saved corrections.csv among your downloads. If the browser added a number to its name, put it in place of the older file.");
  showCorrections();
}

function showCorrections() {
  const { strays } = edits.now, rows = [...data.applied, ...rowsOfEdits(edits.now)];
  Object.assign(byId("save"), { disabled: !rows.length, textContent: edits.count ? `Save ${counted(edits.count, "correction")}` : "Save corrections" });
  byId("save").classList.toggle("main", edits.count > 0 && edits.now !== savedState);
  byId("undo").disabled = !edits.past.length;
  byId("redo").disabled = !edits.undone.length;
  byId("clear").hidden = !edits.count && !strays.length;
  Object.assign(byId("strays"), { hidden: !strays.length, textContent: `${counted(strays.length, "correction fits", "corrections fit")} no tree on this map, but will be saved again.` });
  const useful = {
    apply: edits.count > 0,
    adapt: rows.some(({ taxonID }) => taxonID),
    train: rows.some(({ review, mapped_WKT }) => mapped_WKT || ["drawn", "resized", "checked"].includes(review)),
  };
  const commands = [...byId("next").querySelectorAll("[data-command]")];
  for (const command of commands) command.hidden = !useful[command.dataset.command];
  byId("next").hidden = commands.every(({ hidden }) => hidden);
  // Each figure that is a plain count follows the edits.
  for (const figure of document.querySelectorAll("[data-count]")) {
    const counts = ({ labels }) => (figure.dataset.of ? labels[0] === figure.dataset.of : labels[0] !== NOT_A_TREE);
    figure.textContent = (Number(figure.dataset.count) + countChange([...edits.now.crowns.values()], counts)).toLocaleString("en");
  }
  byId("not-recounted").hidden = !edits.now.crowns.size;
}

function connectCorrections(redraw) {
  edits.onchange = () => {
    tell("");
    if (!isRestoring) store();
    showCorrections();
    redraw();
  };
  byId("save").onclick = saveCorrections;
  byId("undo").onclick = () => edits.undo();
  byId("redo").onclick = () => edits.redo();
  byId("clear").onclick = () => edits.commit({ crowns: new Map(), areas: [], strays: [] });
  byId("load").onclick = () => byId("load-file").click();
  byId("load-file").onchange = ({ target }) => target.files.length && loadCorrections(target.files[0]).then(() => (target.value = ""));
  for (const command of byId("next").querySelectorAll("pre")) command.onclick = () => getSelection().selectAllChildren(command);
  document.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z" || event.target.matches("[type=text], [type=search]")) return;
    event.preventDefault();
    edits[event.shiftKey ? "redo" : "undo"]();
  });
  // The same page in another tab.
  window.addEventListener("storage", ({ key }) => key === STORAGE_KEY && restore());
  window.addEventListener("beforeunload", (event) => !isStored && edits.count && edits.now !== savedState && event.preventDefault());
  return restore();
}
