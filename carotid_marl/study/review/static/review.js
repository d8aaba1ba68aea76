// The review page: what is open, the actions and their keys. The server holds the edits and their history.

import { hideEarlier, showEarlier } from "./earlier.js";
import { byId, element, fillScanButton, say, showFrame, showScan } from "./panels.js";
import { Viewer, WALLS } from "./viewer.js";

const HINTS = {
  drag: "",
  stretch: "Drag along the artery, from one end of the new stretch to the other.",
  bulb: "Click where the walls start to part. The stretch is then placed from there.",
  erase: "Click a point to delete it.",
  ruler: "Drag between two marks of the ruler.",
  ...Object.fromEntries(WALLS.map((wall) => [wall, `Click along ${wall.toUpperCase()}. A few points are enough; Enter or Escape saves them.`])),
};
const buttons = new Map();
let scan, frame, image, index = 0; // What is shown.
let queue = Promise.resolve();
let scrub = null; // A move between frames that waits at the end of the queue, so that a later one can take its place.
let draft = null; // The wall that is being placed: { wall, points, target }.
let playing = null; // The timer of the next frame.
let comparing = false; // Whether the earlier visit stands alongside.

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
  Object.assign(viewer, { aspect: scan.aspect, stretch: scan.stretch, bulb: scan.summary.bulb_x, plaques: scan.plaques });
  for (const entry of scan.entries) fillScanButton(buttons.get(entry.key), entry);
  showScan(scan);
  [byId("action-z").disabled, byId("action-y").disabled] = [!scan.canUndo, !scan.canRedo];
  [byId("action-v").hidden, byId("action-e").hidden] = [!scan.earlier, scan.blind];
  [byId("action-A").ariaPressed, byId("action-X").ariaPressed] = [scan.verdict === "accepted", scan.verdict === "rejected"];
}

async function openScan(key, atFrame) {
  const state = await json(`scans/${key}`);
  if (scan) buttons.get(scan.key).ariaCurrent = false;
  buttons.get(key).ariaCurrent = true;
  buttons.get(key).scrollIntoView({ block: "nearest" });
  byId("pictures").scrollIntoView({ block: "nearest" }); // On a phone, the list lies under the picture.
  setScan(state);
  showTool("drag");
  await loadFrame(atFrame < scan.diameter.length ? atFrame : scan.firstFrame, true);
  await compare();
}

async function compare() {
  byId("action-v").ariaPressed = comparing;
  hideEarlier();
  try {
    if (!comparing || !scan.earlier) return;
    const state = await json(`scans/${scan.earlier}`);
    const url = `scans/${scan.earlier}/${state.firstFrame}`;
    showEarlier(state, await json(url), await loadImage(`${url}.png`));
  } finally {
    viewer.fit(true);
  }
}

function pause() {
  clearTimeout(playing);
  playing = null;
  byId("action-p").firstChild.data = "Play";
}

/** At the recorded speed: frames are passed over if they cannot be shown in time. */
function play() {
  if (playing || scan.times.length < 2) return pause();
  finishWall();
  const [started, from, count] = [performance.now(), index, scan.times.length];
  const frameMs = (1000 * (scan.times.at(-1) - scan.times[0])) / (count - 1) || 40;
  const next = () => inTurn(async () => {
    if (playing) await loadFrame((from + Math.floor((performance.now() - started) / frameMs)) % count, true).catch((error) => (pause(), Promise.reject(error)));
    if (playing) playing = setTimeout(next, frameMs / 2);
  });
  playing = setTimeout(next);
  byId("action-p").firstChild.data = "Pause";
}

/** `to` gives the new frame from the one before. */
function goToFrame(to) {
  pause();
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
  pause();
  finishWall();
  inTurn(() => {
    const key = choose([...buttons.keys()].filter((key) => !buttons.get(key).hidden));
    return key && openScan(key);
  });
}

const stepScan = (step) => goToScan((keys) => keys[keys.indexOf(scan.key) + step]);

/** `change` gives "undo", "redo" or a change. With a `target`, it is saved only if that picture is still shown. */
function save(change, target, working = "Saving…") {
  pause();
  finishWall();
  inTurn(async () => {
    say(working);
    try {
      if (target && target !== shown()) throw Error("the picture changed before it was finished");
      const asked = change();
      setScan(await json(`scans/${scan.key}`, { revision: scan.revision, change: asked }));
      const inVain = ["wall", "delete"].includes(asked.kind) && !frame?.counts;
      say(`Saved. ${inVain ? "This frame does not enter the scan's CIMT. " : ""}${HINTS[viewer.tool]}`);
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
  for (const button of byId("tools").querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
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
  pointDeleted(wall, x, target) {
    save(() => ({ kind: "delete", frame: index, wall, columns: [x, x] }), target);
  },
  clicked(point, target) {
    if (viewer.tool === "bulb") return setTool("drag"), save(() => ({ kind: "bulb", x: +point[0].toFixed(1) }), target, "Measuring…");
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
      if (!dialog.returnValue) return;
      if (!(down > 0)) return say("Not saved: the line's length must be above 0.", true);
      save(() => ({ kind: "calibration", mm_per_px: [down * aspect, down] }), target);
      if (byId("ruler-shared").checked) inTurn(shareCalibration);
    };
    dialog.showModal();
    byId("ruler-mm").select();
  },
});

async function shareCalibration() {
  say("Looking for the same ruler on the other scans…");
  const entries = await json(`scans/${scan.key}/share-calibration`, {});
  for (const entry of entries) fillScanButton(buttons.get(entry.key), entry);
  say(`Calibrated ${entries.length} more scan${entries.length === 1 ? "" : "s"} with the same ruler.`);
}

async function exportLabels() {
  const { path, frames } = await json("export", {});
  say(`Exported ${frames} edited or accepted frames to ${path}`);
}

// By their place on the page: key, label, and an action or the name of a tool.
const GROUPS = {
  verdicts: [
    ["A", "Accept", () => judgeScan("accepted")],
    ["X", "Reject", () => judgeScan("rejected")],
  ],
  "frame-verdicts": [
    ["a", "Accept frame", () => judgeFrame("accepted")],
    ["x", "Reject frame", () => judgeFrame("rejected")],
  ],
  tools: [
    ["Escape", "Drag", "drag"],
    ...WALLS.map((wall, number) => [`${number + 1}`, wall.toUpperCase(), wall]),
    ["Backspace", "Erase", "erase"],
    ["s", "Stretch", "stretch"],
    ["b", "Bulb", "bulb"],
    ["c", "Calibrate", "ruler"],
  ],
  history: [
    ["z", "Undo", () => save(() => "undo")],
    ["y", "Redo", () => save(() => "redo")],
    ["v", "Earlier visit", () => inTurn(() => ((comparing = !comparing), compare()))],
  ],
  playback: [["p", "Play", play]],
  more: [
    ["ArrowUp", "Previous scan", () => stepScan(-1)],
    ["ArrowDown", "Next scan", () => stepScan(1)],
    ["ArrowLeft", "Previous frame", () => goToFrame((at) => at - 1)],
    ["ArrowRight", "Next frame", () => goToFrame((at) => at + 1)],
    ["d", "Next end-diastole", () => goToFrame((at) => scan.feet.find((foot) => foot > at) ?? scan.feet[0] ?? at)],
    ["+", "Zoom in", () => viewer.zoom(1.3)],
    ["-", "Zoom out", () => viewer.zoom(1 / 1.3)],
    ["f", "Fit the walls", () => viewer.fit(true)],
    ["0", "Whole picture", () => viewer.fit(false)],
    ["h", "Hide the walls", () => viewer.toggleWalls()],
    ["r", "Reset frame", () => save(() => ({ kind: "reset", frame: index }))],
    ["R", "Reset stretch and bulb", () => save(() => ({ kind: "stretch", columns: null }))],
    ["e", "Export labels", () => (finishWall(), inTurn(exportLabels))],
  ],
};
const ACTIONS = Object.values(GROUPS).flat();
const KEY_NAMES = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc", Backspace: "Del", A: "⇧A", X: "⇧X", R: "⇧R" };

for (const [place, actions] of Object.entries(GROUPS)) {
  for (const [key, label, action] of actions) {
    const isTool = typeof action === "string";
    const button = element("button", { id: `action-${key}`, onclick: isTool ? () => setTool(action) : action }, label, element("kbd", {}, KEY_NAMES[key] ?? key.toUpperCase()));
    if (isTool) button.dataset.tool = action;
    byId(place).append(button);
  }
}

onkeydown = (event) => {
  if (!scan || viewer.dragging || byId("ruler").open || event.target.matches("#filter, select") || event.altKey) return;
  // Shift decides a letter's case, so that Caps Lock cannot turn "reject frame" into "reject scan".
  const typed = /^[a-z]$/i.test(event.key) ? event.key[event.shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
  const key = event.ctrlKey || event.metaKey ? { z: "z", Z: "y", y: "y" }[typed] : { "=": "+", " ": "p", Delete: "Backspace", Enter: draft && "Escape" }[typed] ?? typed;
  const action = ACTIONS.find(([other]) => other === key)?.[2];
  if (!action) return;
  event.preventDefault();
  typeof action === "string" ? setTool(action) : action();
};
onbeforeunload = (event) => {
  if (document.body.ariaBusy === "true" || draft) event.preventDefault();
};
byId("view").addEventListener("pointerdown", pause, true);
byId("more").onclick = () => (byId("menu").open = false);
byId("plaque").onchange = ({ target }) => {
  const present = JSON.parse(target.value || "null");
  target.blur();
  save(() => ({ kind: "plaque", present }), shown());
};
for (const name of ["brightness", "contrast"]) byId(name).oninput = ({ target }) => document.body.style.setProperty(`--${name}`, target.value);
byId("frame").oninput = ({ target: { value } }) => goToFrame(() => +value);
byId("filter").oninput = (event) => {
  for (const button of buttons.values()) button.hidden = !`${button.title} ${button.textContent}`.toLowerCase().includes(event.target.value.toLowerCase());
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
