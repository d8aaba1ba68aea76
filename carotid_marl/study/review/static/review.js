// The review page: what is open, the actions and their keys. The server holds the edits and their history.

import { byId, element, fillScanButton, say, showFrame, showScan } from "./panels.js";
import { Viewer } from "./viewer.js";

const WALLS = ["nw", "li", "ma"];
const HINTS = {
  drag: "",
  stretch: "Drag along the artery, from one end of the new stretch to the other.",
  ruler: "Drag between two marks of the ruler.",
  ...Object.fromEntries(WALLS.map((wall) => [wall, `Click along ${wall.toUpperCase()}. A few points are enough; Escape ends.`])),
};
const buttons = new Map();
let scan, frame, image; // What is shown.
let index = 0, wantedIndex = 0, startsNewWall = false;
let queue = Promise.resolve();

/** Work runs in the order asked for, so that each edit builds on the one before. */
function inTurn(work) {
  const mine = (queue = queue.then(work).catch((error) => say(error.message, true)));
  document.body.ariaBusy = true;
  mine.then(() => (document.body.ariaBusy = mine !== queue));
}

async function request(url, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => Promise.reject(Error("The review server has stopped, so nothing can be saved.")));
  if (!response.ok) throw Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

const json = async (url, body) => (await request(url, body)).json();

async function loadImage(url) {
  const loaded = element("img", { src: URL.createObjectURL(await (await request(url)).blob()) });
  await loaded.decode();
  return loaded;
}

async function loadFrame(newIndex, withImage) {
  const [url, count] = [`scans/${scan.key}/${newIndex}`, scan.diameter.length];
  const picture = withImage ? count && loadImage(`${url}.png`).catch((error) => say(error.message, true)) : image;
  [frame, image] = await Promise.all([count ? json(url) : null, picture]);
  index = newIndex;
  viewer.show(image || null, frame?.walls ?? [[], [], []]);
  showFrame(index, count, frame);
  history.replaceState(null, "", `#${scan.key}/${index}`);
}

function setScan(state) {
  scan = state;
  Object.assign(viewer, { aspect: scan.aspect, used: scan.used });
  fillScanButton(buttons.get(scan.key), { ...scan.summary, mark: scan.mark });
  showScan(scan);
  [byId("action-z").disabled, byId("action-y").disabled] = [!scan.canUndo, !scan.canRedo];
}

async function openScan(key, atFrame) {
  const state = await json(`scans/${key}`);
  if (scan) buttons.get(scan.key).ariaCurrent = false;
  buttons.get(key).ariaCurrent = true;
  buttons.get(key).scrollIntoView({ block: "nearest" });
  setScan(state);
  setTool("drag");
  await loadFrame((wantedIndex = atFrame < scan.diameter.length ? atFrame : scan.pictureFrame), true);
  viewer.fit(true);
}

function goToFrame(wanted) {
  wantedIndex = Math.max(Math.min(wanted, scan.diameter.length - 1), 0);
  const target = wantedIndex;
  inTurn(() => target === wantedIndex && loadFrame(target, true)); // Scrubbing skips what it has passed.
}

function stepScan(step) {
  inTurn(() => {
    const keys = [...buttons.keys()].filter((key) => !buttons.get(key).hidden);
    const key = keys[keys.indexOf(scan.key) + step];
    return key && openScan(key);
  });
}

/** `change` gives "undo", "redo", or the fields of the scan's edits that change. */
function save(change, working = "Saving…") {
  inTurn(async () => {
    say(working);
    const made = change();
    try {
      setScan(await json(`scans/${scan.key}`, { revision: scan.revision, change: typeof made === "string" ? made : { ...scan.edits, ...made } }));
      say(`Saved. ${HINTS[viewer.tool]}`);
    } catch (error) {
      setScan(await json(`scans/${scan.key}`));
      throw Error(`Not saved: ${error.message}`);
    } finally {
      await loadFrame(index, false);
    }
  });
}

/** For the frame that was asked for when the key was pressed, even if it had not yet loaded. */
function editFrame(change) {
  const target = wantedIndex;
  inTurn(() => index === target || loadFrame(target, true));
  if (frame) save(() => ({ frames: { [index]: { ...frame.edit, ...change() } } }));
}

const toggled = (now, verdict) => ({ verdict: now === verdict ? null : verdict });

function setTool(tool) {
  [viewer.tool, startsNewWall] = [tool, true];
  for (const button of byId("actions").querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
  say(HINTS[tool]);
}

const viewer = new Viewer({
  wallsMoved(walls) {
    wantedIndex = index;
    editFrame(() => ({ walls }));
  },
  clicked(point) {
    const [wall, fresh] = [WALLS.indexOf(viewer.tool), startsNewWall];
    startsNewWall = false;
    editFrame(() => ({ walls: frame.walls.with(wall, [...(fresh ? [] : frame.walls[wall]), point]) }));
  },
  lineDrawn([x0, y0], [x1, y1]) {
    const [tool, pixels] = [viewer.tool, Math.hypot((x1 - x0) * scan.aspect, y1 - y0)];
    if (pixels < 12) return say("That line is too short.", true);
    setTool("drag");
    if (tool === "stretch") return save(() => ({ columns: [Math.round(Math.min(x0, x1)), Math.round(Math.max(x0, x1))] }), "Measuring…");
    const dialog = Object.assign(byId("ruler"), { returnValue: "" });
    dialog.onclose = () => {
      const down = byId("ruler-mm").value.replace(",", ".") / pixels;
      if (dialog.returnValue) save(() => ({ mm_per_px: [down * scan.aspect, down] }), "Measuring…");
    };
    dialog.showModal();
    byId("ruler-mm").select();
  },
});

async function exportLabels() {
  const { path, frames } = await json("export", {});
  say(`Exported ${frames} edited or accepted frames to ${path}`);
}

// Key, label, and an action or the name of a tool.
const ACTIONS = [
  ["ArrowUp", "Previous scan", () => stepScan(-1)],
  ["ArrowDown", "Next scan", () => stepScan(1)],
  ["ArrowLeft", "Previous frame", () => goToFrame(wantedIndex - 1)],
  ["ArrowRight", "Next frame", () => goToFrame(wantedIndex + 1)],
  ["a", "Accept frame", () => editFrame(() => toggled(frame.edit.verdict, "accepted"))],
  ["x", "Reject frame", () => editFrame(() => toggled(frame.edit.verdict, "rejected"))],
  ["A", "Accept scan", () => save(() => toggled(scan.edits.verdict, "accepted"))],
  ["X", "Reject scan", () => save(() => toggled(scan.edits.verdict, "rejected"))],
  ["Escape", "Drag points", "drag"],
  ...WALLS.map((wall, number) => [`${number + 1}`, `Place ${wall.toUpperCase()}`, wall]),
  ["s", "Move stretch", "stretch"],
  ["c", "Calibrate", "ruler"],
  ["r", "Reset frame", () => editFrame(() => ({ verdict: null, walls: null }))],
  ["R", "Reset stretch", () => save(() => ({ columns: null }))],
  ["z", "Undo", () => save(() => "undo")],
  ["y", "Redo", () => save(() => "redo")],
  ["+", "Zoom in", () => viewer.zoom(1.3)],
  ["-", "Zoom out", () => viewer.zoom(1 / 1.3)],
  ["f", "Fit the walls", () => viewer.fit(true)],
  ["0", "Whole picture", () => viewer.fit(false)],
  ["h", "Hide the walls", () => viewer.toggleWalls()],
  ["e", "Export labels", () => inTurn(exportLabels)],
];
const KEY_NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc", A: "⇧A", X: "⇧X", R: "⇧R" };

for (const [key, label, action] of ACTIONS) {
  const isTool = typeof action === "string";
  const button = element("button", { id: `action-${key}`, onclick: isTool ? () => setTool(action) : action }, label, element("kbd", {}, KEY_NAMES[key] ?? key));
  if (isTool) button.dataset.tool = action;
  byId("actions").append(button);
}

onkeydown = (event) => {
  if (!scan || byId("ruler").open || event.target === byId("filter") || event.altKey) return;
  // Shift decides a letter's case, so that Caps Lock cannot turn "reject frame" into "reject scan".
  const typed = /^[a-z]$/i.test(event.key) ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
  const key = event.ctrlKey || event.metaKey ? { z: "z", Z: "y", y: "y" }[typed] : typed === "=" ? "+" : typed;
  const action = ACTIONS.find(([other]) => other === key)?.[2];
  if (!action) return;
  event.preventDefault();
  typeof action === "string" ? setTool(action) : action();
};
onbeforeunload = (event) => {
  if (document.body.ariaBusy === "true") event.preventDefault();
};
byId("frame").oninput = (event) => goToFrame(+event.target.value);
byId("filter").oninput = (event) => {
  for (const button of buttons.values()) button.hidden = !button.textContent.toLowerCase().includes(event.target.value.toLowerCase());
};

inTurn(async () => {
  for (const entry of await json("scans")) {
    buttons.set(entry.key, fillScanButton(element("button", { onclick: () => inTurn(() => openScan(entry.key)) }), entry));
  }
  byId("scans").append(...buttons.values());
  const [key, atFrame] = location.hash.slice(1).split("/");
  if (!buttons.size) return say("There are no results here yet.");
  await (buttons.has(key) ? openScan(key, +atFrame) : openScan(buttons.keys().next().value));
});
