// Draws a frame with its matches. Places are shares of the frame, [x, y, width, height], whatever its size on screen.

import { find, make } from "./ui.js";

const COLOURS = ["#3ddc97", "#6cb8ff", "#ffc857", "#ff9ecb", "#b9a5ff", "#5ee0e6", "#ffa270"];
const UNKNOWN = "#c3cad4";

export const placeOf = ({ box }, { width, height }) => box.map((value, axis) => value / (axis % 2 ? height : width));

export const fillsFrame = ({ box }, { width, height }) => box[2] === width && box[3] === height;

export function put(element, place) {
  ["left", "top", "width", "height"].forEach((side, index) => (element.style[side] = `${100 * place[index]}%`));
}

function colourOf(label) {
  if (label === null) return UNKNOWN;
  return COLOURS[[...label].reduce((hash, letter) => (31 * hash + letter.codePointAt(0)) % 9973, 0) % COLOURS.length];
}

function boxOf(match, result) {
  const name = match.label === null ? "unknown" : match.label + (match.ambiguous ? "?" : "");
  const tag = make("bdi", {}, make("span", { className: "name", textContent: name }));
  if (match.label !== null) tag.append(make("span", { className: "score", textContent: match.score.toFixed(2) }));
  const box = make("div", { className: "box" }, tag);
  const place = placeOf(match, result);
  put(box, place);
  box.style.setProperty("--colour", colourOf(match.label));
  box.classList.toggle("at-top", place[1] < 0.12);
  box.classList.toggle("at-right", place[0] > 0.6);
  return box;
}

export function draw(bitmap, result) {
  const canvas = find("#picture");
  const context = canvas.getContext("2d");
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  find("#frame").style.setProperty("--aspect", bitmap.width / bitmap.height);
  context.drawImage(bitmap, 0, 0);
  const scale = bitmap.width / result.width;
  for (const { outline, label } of result.matches.filter((match) => match.outline)) {
    context.fillStyle = `${colourOf(label)}59`;
    context.fill(new Path2D(outline.map((line) => `M${line.flat().map((value) => value * scale)}Z`).join("")));
  }
  find("#boxes").replaceChildren(...result.matches.map((match) => boxOf(match, result)));
}
