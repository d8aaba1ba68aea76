// The picture with its walls: zooming, panning and the pointer tools. Coordinates are the scan's pixels.

export const WALLS = ["nw", "li", "ma"];
const FALLOFF_POINTS = 1.5; // How far along a dense wall a drag reaches.
const MIN_WEIGHT = 0.05; // Points that would move less stay the model's.
const [view, scene, picture, layer, sketch, guide] = ["view", "scene", "picture", "walls", "draft", "guide"].map((id) => document.getElementById(id));

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export const path = (className, d) => setAttributes(document.createElementNS(view.namespaceURI, "path"), { class: className, d });

export class Viewer {
  walls = [[], [], []];
  stretch = null;
  bulb = null;
  plaques = [];
  dragging = false;
  #frame = null;
  #target = "";
  aspect = 1;
  size = { width: 1, height: 1 };
  #camera = { x: 0, y: 0, zoom: 1 };

  /** `handlers` has wallMoved(wall, points), pointDeleted(wall, x), clicked(point) and lineDrawn(from, to). Each also gets the picture's name. */
  constructor(handlers) {
    this.handlers = handlers;
    view.onpointerdown = (event) => event.button === 0 && this.#press(event);
    view.oncontextmenu = (event) => event.target.matches(".grip") && (event.preventDefault(), this.#erase(event));
    view.onwheel = (event) => {
      event.preventDefault();
      const box = view.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), event.clientX - box.left, event.clientY - box.top);
    };
  }

  get tool() { return view.dataset.tool; }
  set tool(name) { view.dataset.tool = name; }
  toggleWalls() { view.classList.toggle("bare"); }

  /** `image` is a decoded Image, or null. `target` names the picture. */
  show(image, frame, target) {
    if (picture.href.baseVal !== image?.src) URL.revokeObjectURL(picture.href.baseVal);
    if (image) this.size = { width: image.naturalWidth, height: image.naturalHeight };
    setAttributes(picture, { href: image?.src ?? "", ...this.size });
    [this.walls, this.#frame, this.#target] = [frame?.walls ?? [[], [], []], frame, target];
    this.#draw();
  }

  showDraft(draft) {
    const dots = draft?.points.map((point) => `M${point}h0`).join("");
    sketch.replaceChildren(...(draft ? [path(`unsaved ${draft.wall}`, `M${draft.points.join(" ")}`), path(`point ${draft.wall}`, dots)] : []));
  }

  fit(toWalls) {
    const points = toWalls && this.walls.flat().length > 3 ? this.walls.flat() : [[0, 0], [this.size.width, this.size.height]];
    const [x, y] = [points.map(([x]) => x * this.aspect), points.map(([, y]) => y)];
    const [left, right, top, bottom] = [Math.min(...x), Math.max(...x), Math.min(...y), Math.max(...y)];
    const zoom = Math.min(view.clientWidth / (right - left), view.clientHeight / (bottom - top)) * (points.length > 2 ? 0.7 : 1);
    this.#look({ zoom, x: (view.clientWidth - (left + right) * zoom) / 2, y: (view.clientHeight - (top + bottom) * zoom) / 2 });
  }

  zoom(factor, atX = view.clientWidth / 2, atY = view.clientHeight / 2) {
    const { x, y, zoom } = this.#camera;
    if (zoom * factor < 0.05 || zoom * factor > 60) return;
    this.#look({ zoom: zoom * factor, x: atX + (x - atX) * factor, y: atY + (y - atY) * factor });
  }

  #look(camera) {
    this.#camera = camera;
    scene.setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.zoom * this.aspect} ${camera.zoom})`);
  }

  #draw() {
    const ends = path("ends", (this.stretch ?? []).map((x) => `M${x},0V${this.size.height}`).join(""));
    const aside = path("unsaved unused", (this.#frame?.outsideStretch ?? []).map((points) => `M${points.join(" ")}`).join(""));
    const bulb = path("bulb", this.bulb === null ? "" : `M${this.bulb},0V${this.size.height}`);
    const plaques = path("plaque", this.plaques.map((outline) => `M${outline.join(" ")}Z`).join(""));
    layer.replaceChildren(ends, aside, bulb, plaques, ...this.walls.flatMap((points, wall) => {
      const unsaved = points === this.#frame?.walls[wall] ? "" : "unsaved";
      const faint = (index) => `${this.#frame.used[wall][index] ? "" : "unused"} ${unsaved}`;
      const marks = points.flatMap((point, index) => [path(`point ${WALLS[wall]} ${faint(index)}`, `M${point}h0`), path("grip", `M${point}h0`)]);
      return points.length ? [path(`${WALLS[wall]} ${unsaved}`, `M${points.join(" ")}`), ...marks] : [];
    }));
  }

  #at(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(scene.getScreenCTM().inverse());
    return [Math.min(Math.max(x, 0), this.size.width - 1), Math.min(Math.max(y, 0), this.size.height - 1)];
  }

  #press(event) {
    // Otherwise the browser would drag selected text, and cut the gesture short.
    event.preventDefault();
    getSelection().removeAllRanges();
    document.activeElement?.blur();
    const [start, target] = [this.#at(event), this.#target];
    if ([...WALLS, "bulb"].includes(this.tool)) return this.handlers.clicked(start, target);
    if (this.tool === "erase") return event.target.matches(".grip") && this.#erase(event);
    const gesture = this.tool !== "drag" ? this.#drawLine(start) : event.target.matches(".grip") ? this.#dragWall(start, event) : this.#pan(event);
    let released = false;
    this.dragging = true;
    view.setPointerCapture(event.pointerId);
    view.onpointermove = (moved) => target === this.#target && gesture.move(moved);
    view.onpointerup = () => (released = true);
    view.onlostpointercapture = () => {
      view.onpointermove = view.onpointerup = view.onlostpointercapture = null;
      this.dragging = false;
      setAttributes(guide, { x1: 0, y1: 0, x2: 0, y2: 0 });
      if (released) return gesture.end?.(target);
      this.walls = this.#frame?.walls ?? this.walls;
      this.#draw();
    };
  }

  /** Grips overlap on a thin wall, so the nearest point wins. */
  #nearest(to) {
    const candidates = this.walls.flatMap((points, wall) => points.map(([x, y], index) => ({ wall, index, distance: Math.hypot(x - to[0], y - to[1]) })));
    return candidates.reduce((a, b) => (b.distance < a.distance ? b : a));
  }

  #erase(event) {
    const { wall, index } = this.#nearest(this.#at(event));
    this.handlers.pointDeleted(WALLS[wall], this.walls[wall][index][0], this.#target);
  }

  #pan(first) {
    const { x, y, zoom } = this.#camera;
    return { move: (event) => this.#look({ zoom, x: x + event.clientX - first.clientX, y: y + event.clientY - first.clientY }) };
  }

  #drawLine(from) {
    let to = from;
    return {
      move: (event) => setAttributes(guide, { x1: from[0], y1: from[1], x2: (to = this.#at(event))[0], y2: to[1] }),
      end: (target) => this.handlers.lineDrawn(from, to, target),
    };
  }

  #dragWall(start, { altKey, shiftKey }) {
    const before = this.walls;
    const { wall, index } = this.#nearest(start);
    const alone = altKey || before[wall].length < 12;
    const weight = (other) => (shiftKey ? 1 : alone ? +(other === index) : Math.exp(-0.5 * ((other - index) / FALLOFF_POINTS) ** 2));
    let points = null;
    return {
      move: (event) => {
        const shift = this.#at(event)[1] - start[1];
        if (!shift && !points) return;
        const moved = (y, share) => (share < MIN_WEIGHT ? y : +Math.min(Math.max(y + shift * share, 0), this.size.height - 1).toFixed(2));
        points = before[wall].map(([x, y], other) => [x, moved(y, weight(other))]);
        this.walls = this.walls.with(wall, points);
        this.#draw();
      },
      end: (target) => points && this.handlers.wallMoved(WALLS[wall], points, target),
    };
  }
}
