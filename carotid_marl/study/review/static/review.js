// The review page: what is open, the actions and their keys. The server holds the edits and their history.

import { byId, element, fillScanButton, say, showFrame, showScan } from "./panels.js";
import { Viewer } from "./viewer.js";

const WALLS = ["nw", "li", "ma"];
const HINTS = {
  drag: "",
  stretch: "Drag along the artery, from one end of the new stretch to the other.",
  ruler: "Drag between two marks of the ruler.",
  ...Object.fromEntries(WALLS.map((wall) => [wall, `Click along ${wall.toUpperCase()}. A few points are enough; Enter or Escape saves them.`])),
};
const buttons = new Map();
let scan, frame, image, index = 0; // What is shown.
let queue = Promise.resolve();
let scrub = null; // A move between frames that waits at the end of the queue, so that a later one can take its place.
let draft = null; // The wall that is being placed: { wall, points, target }.

/** Work runs in the order asked for, on whatever is shown when its turn comes. */
function inTurn(work) {
  scrub = null;
  const mine = (queue = queue.then(work).catch((error) => say(error.message, true)));
  document.body.ariaBusy = true;
  mine.then(() => (document.body.ariaBusy = mine !== queue));
}

/** Pointer work belongs to the picture that it was done on. */
const shown = () => `${scan?.key}/${index}`;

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
  viewer.show(image || null, frame, shown());
  showFrame(index, count, frame);
  history.replaceState(null, "", `#${scan.key}/${index}`);
}

function setScan(state) {
  scan = state;
  Object.assign(viewer, { aspect: scan.aspect, stretch: scan.stretch });
  for (const entry of scan.entries) fillScanButton(buttons.get(entry.key), entry);
  showScan(scan);
  [byId("action-z").disabled, byId("action-y").disabled] = [!scan.canUndo, !scan.canRedo];
}

async function openScan(key, atFrame) {
  const state = await json(`scans/${key}`);
  if (scan) buttons.get(scan.key).ariaCurrent = false;
  buttons.get(key).ariaCurrent = true;
  buttons.get(key).scrollIntoView({ block: "nearest" });
  setScan(state);
  showTool("drag");
  await loadFrame(atFrame < scan.diameter.length ? atFrame : scan.pictureFrame, true);
  viewer.fit(true);
}

/** `to` gives the new frame from the one before. */
function goToFrame(to) {
  finishWall();
  if (scrub) return scrub.push(to);
  const moves = [to];
  inTurn(() => {
    if (scrub === moves) scrub = null;
    return loadFrame(moves.reduce((at, move) => Math.max(Math.min(move(at), scan.diameter.length - 1), 0), index), true);
  });
  scrub = moves;
}

function goToScan(choose) {
  finishWall();
  inTurn(() => {
    const key = choose([...buttons.keys()].filter((key) => !buttons.get(key).hidden));
    return key && openScan(key);
  });
}

const stepScan = (step) => goToScan((keys) => keys[keys.indexOf(scan.key) + step]);

/** `change` gives "undo", "redo" or a change. With a `target`, it is saved only if that picture is still shown. */
function save(change, target, working = "Saving…") {
  finishWall();
  inTurn(async () => {
    say(working);
    try {
      if (target && target !== shown()) throw Error("the picture changed before it was finished");
      setScan(await json(`scans/${scan.key}`, { revision: scan.revision, change: change() }));
      say(`Saved. ${HINTS[viewer.tool]}`);
    } catch (error) {
      viewer.show(image || null, frame, shown());
      await json(`scans/${scan.key}`).then(setScan, () => {});
      throw Error(`Not saved: ${error.message}`);
    } finally {
      await loadFrame(index, false).catch(() => {});
    }
  });
}

/** The old wall stands until this is called. */
function finishWall() {
  const { wall, points, target } = draft ?? {};
  viewer.showDraft((draft = null));
  if (points?.length > 1) save(() => ({ kind: "wall", frame: index, wall, points, traced: true }), target);
}

const toggled = (now, verdict) => ({ kind: "verdict", verdict: now === verdict ? null : verdict });
const judgeScan = (verdict) => save(() => toggled(scan.verdict, verdict));
const judgeFrame = (verdict) => save(() => ({ ...toggled(frame?.verdict, verdict), frame: index }));

function showTool(tool) {
  viewer.tool = tool;
  for (const button of byId("actions").querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
  say(HINTS[tool]);
}

function setTool(tool) {
  showTool(tool);
  finishWall();
}

const viewer = new Viewer({
  wallMoved(wall, points, target) {
    save(() => ({ kind: "wall", frame: index, wall, points, traced: false }), target);
  },
  clicked(point, target) {
    if (draft?.target !== target) draft = { wall: viewer.tool, points: [], target };
    draft.points = [...draft.points.filter(([x]) => Math.abs(x - point[0]) >= 1), point].sort(([a], [b]) => a - b);
    viewer.showDraft(draft);
  },
  lineDrawn([x0, y0], [x1, y1], target) {
    const [tool, aspect, pixels] = [viewer.tool, scan.aspect, Math.hypot((x1 - x0) * scan.aspect, y1 - y0)];
    if (pixels < 12) return say("That line is too short.", true);
    setTool("drag");
    const columns = [Math.round(Math.min(x0, x1)), Math.round(Math.max(x0, x1))];
    if (tool === "stretch") return save(() => ({ kind: "stretch", columns }), target, "Measuring…");
    const dialog = Object.assign(byId("ruler"), { returnValue: "" });
    dialog.onclose = () => {
      const down = byId("ruler-mm").value.replace(",", ".") / pixels;
      if (dialog.returnValue) save(() => ({ kind: "calibration", mm_per_px: [down * aspect, down] }), target);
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
  ["ArrowLeft", "Previous frame", () => goToFrame((at) => at - 1)],
  ["ArrowRight", "Next frame", () => goToFrame((at) => at + 1)],
  ["a", "Accept frame", () => judgeFrame("accepted")],
  ["x", "Reject frame", () => judgeFrame("rejected")],
  ["A", "Accept scan", () => judgeScan("accepted")],
  ["X", "Reject scan", () => judgeScan("rejected")],
  ["Escape", "Drag points", "drag"],
  ...WALLS.map((wall, number) => [`${number + 1}`, `Place ${wall.toUpperCase()}`, wall]),
  ["s", "Move stretch", "stretch"],
  ["c", "Calibrate", "ruler"],
  ["r", "Reset frame", () => save(() => ({ kind: "reset", frame: index }))],
  ["R", "Reset stretch", () => save(() => ({ kind: "stretch", columns: null }))],
  ["z", "Undo", () => save(() => "undo")],
  ["y", "Redo", () => save(() => "redo")],
  ["+", "Zoom in", () => viewer.zoom(1.3)],
  ["-", "Zoom out", () => viewer.zoom(1 / 1.3)],
  ["f", "Fit the walls", () => viewer.fit(true)],
  ["0", "Whole picture", () => viewer.fit(false)],
  ["h", "Hide the walls", () => viewer.toggleWalls()],
  ["e", "Export labels", () => (finishWall(), inTurn(exportLabels))],
];
const KEY_NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc", A: "⇧A", X: "⇧X", R: "⇧R" };

for (const [key, label, action] of ACTIONS) {
  const isTool = typeof action === "string";
  const button = element("button", { id: `action-${key}`, onclick: isTool ? () => setTool(action) : action }, label, element("kbd", {}, KEY_NAMES[key] ?? key));
  if (isTool) button.dataset.tool = action;
  byId("actions").append(button);
}

onkeydown = (event) => {
  if (!scan || viewer.dragging || byId("ruler").open || event.target === byId("filter") || event.altKey) return;
  // Shift decides a letter's case, so that Caps Lock cannot turn "reject frame" into "reject scan".
  const typed = /^[a-z]$/i.test(event.key) ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
  const key = event.ctrlKey || event.metaKey ? { z: "z", Z: "y", y: "y" }[typed] : { "=": "+", Enter: draft && "Escape" }[typed] ?? typed;
  const action = ACTIONS.find(([other]) => other === key)?.[2];
  if (!action) return;
  event.preventDefault();
  typeof action === "string" ? setTool(action) : action();
};
onbeforeunload = (event) => {
  if (document.body.ariaBusy === "true" || draft) event.preventDefault();
};
byId("frame").oninput = ({ target: { value } }) => goToFrame(() => +value);
byId("filter").oninput = (event) => {
  for (const button of buttons.values()) button.hidden = !button.textContent.toLowerCase().includes(event.target.value.toLowerCase());
};

inTurn(async () => {
  for (const entry of await json("scans")) {
    buttons.set(entry.key, fillScanButton(element("button", { onclick: () => goToScan(() => entry.key) }), entry));
  }
  byId("scans").append(...buttons.values());
  const [key, atFrame] = location.hash.slice(1).split("/");
  if (!buttons.size) return say("There are no results here yet.");
  await (buttons.has(key) ? openScan(key, +atFrame) : openScan(buttons.keys().next().value));
});
