// The same view at the visit before, beside the open scan.

import { byId, size } from "./panels.js";
import { WALLS, path, setAttributes } from "./viewer.js";

const panel = byId("earlier");

/** `image` is a decoded Image, and the rest is as the server gives it. */
export function showEarlier({ summary, aspect }, { walls }, image) {
  const [svg, scene, picture, layer] = ["svg", "g", "image", "image + g"].map((selector) => panel.querySelector(selector));
  URL.revokeObjectURL(picture.href.baseVal);
  setAttributes(picture, { href: image.src, width: image.naturalWidth, height: image.naturalHeight });
  layer.replaceChildren(...walls.flatMap((points, wall) => (points.length ? [path(WALLS[wall], `M${points.join(" ")}`)] : [])));
  scene.setAttribute("transform", `scale(${aspect} 1)`);
  panel.hidden = false;
  const { x, y, width, height } = (walls.flat().length ? layer : picture).getBBox();
  svg.setAttribute("viewBox", [(x - 0.21 * width) * aspect, y - 0.21 * height, 1.42 * width * aspect, 1.42 * height].join(" "));
  const values = Object.entries({ CIMT: size(summary, "cimt", 3), CALD: size(summary, "cald", 2) }).map(([name, text]) => text && `${name} ${text}`);
  panel.querySelector("figcaption").textContent = [`Visit ${summary.visit || summary.date}`, ...values].filter(Boolean).join(" · ");
}

export const hideEarlier = () => (panel.hidden = true);
