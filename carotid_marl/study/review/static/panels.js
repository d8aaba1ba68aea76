// The scan list, the values and the waveform. Text from files only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function say(text, failed = false) {
  Object.assign(byId("message"), { textContent: text, className: failed ? "error" : "" });
}

export function fillScanButton(button, { source, place, status, mark }) {
  const detail = element("small", {}, element("span", { className: status }, status), mark && mark !== status ? ` · ${mark}` : "");
  button.replaceChildren(source.split(/[\\/]/).at(-1), element("small", {}, place ?? ""), detail);
  button.title = source;
  return button;
}

export function size(row, name, digits) {
  const unit = row[`${name}_mm`] === null ? "px" : "mm";
  const [value, low, high] = ["", "_low", "_high"].map((end) => row[`${name}${end}_${unit}`]?.toFixed(unit === "mm" ? digits : 1));
  return value && `${value} ${unit}${low ? ` (${low} to ${high})` : ""}`;
}

function fillList(id, entries) {
  const known = Object.entries(entries).filter(([, value]) => value);
  byId(id).replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", { id: `${id}-${name}` }, value)]));
}

export function showScan(scan) {
  const { summary, name, plaqueOverruled } = scan;
  byId("title").textContent = name;
  fillList("summary", {
    Status: [summary.status, summary.review].filter(Boolean).join(", "),
    Reason: summary.reason,
    Look: summary.look_at !== summary.status && summary.look_at,
    Reader: summary.reader,
    CALD: size(summary, "cald", 2),
    CIMT: size(summary, "cimt", 3),
    Greatest: size(summary, "cimt_max", 3),
    Distension: size(summary, "distension", 2),
    Pulse: summary.heart_rate_bpm && `${summary.heart_rate_bpm.toFixed(0)} bpm`,
    Stretch: summary.stretch_mm && `${summary.stretch_mm} mm, ${summary.bulb_gap_mm === null ? summary.protocol : `${summary.bulb_gap_mm} mm from the bulb`}`,
    Scale: [summary.mm_per_px && `${summary.mm_per_px.toFixed(4)} mm/px`, summary.calibration_source].filter(Boolean).join(", "),
    Note: summary.note,
  });
  byId("plaque").value = plaqueOverruled ?? "";
  byId("plaque").options[0].text = plaqueOverruled === null ? ({ true: "yes", false: "no" }[summary.plaque] ?? "undecided") : "as measured";
  showWaveform(scan);
}

function showWaveform({ diameter, times, feet, peaks, unit }) {
  for (const id of ["timeline", "frame-verdicts"]) byId(id).hidden = diameter.length < 2;
  byId("frame").max = diameter.length - 1;
  const known = diameter.filter(Boolean).sort((a, b) => a - b);
  const x = (index) => (1000 * index) / (diameter.length - 1 || 1);
  const middle = (known[0] + known.at(-1)) / 2;
  const half = 1.15 * Math.max(known.at(-1) - middle, 0.02 * middle); // So that noise does not look like a pulse.
  const y = (value) => 50 - (50 * (value - middle)) / half;
  for (const [id, value] of [["wave-high", middle + half], ["wave-low", middle - half]]) byId(id).textContent = unit && value ? `${value.toFixed(2)} ${unit}` : "";
  byId("wave-end").textContent = times.at(-1) ? `${(times.at(-1) - times[0]).toFixed(1)} s` : `frame ${times.length - 1}`;
  for (const [id, frames] of Object.entries({ feet, peaks })) byId(id).setAttribute("d", frames.map((i) => (diameter[i] ? `M${x(i)},${y(diameter[i])}h0` : "")).join(""));
  byId("diameter").setAttribute("d", diameter.map((value, i) => (value ? `${diameter[i - 1] ? "L" : "M"}${x(i)},${y(value)}` : "")).join(""));
  byId("untrusted").setAttribute("d", diameter.map((value, i) => (value ? "" : `M${x(i)},0V100`)).join(""));
}

export function showFrame(index, count, frame) {
  byId("frame-title").textContent = `Frame ${index}`;
  byId("frame").value = index;
  byId("cursor").setAttribute("d", `M${(1000 * index) / Math.max(count - 1, 1)},0V100`);
  const { values, edited, verdict, outdated, counts } = frame ?? {};
  byId("counts").hidden = counts !== false;
  fillList("values", !frame ? {} : {
    Status: [values.status, values.doubtful && "doubtful", edited && "edited", verdict, outdated && "changed since its verdict"].filter(Boolean).join(", "),
    Reason: count > 1 && values.reason,
    CALD: size(values, "cald", 2),
    CIMT: size(values, "cimt", 3),
  });
}
