// The live view, and choosing what to enroll from a frozen frame.

import { call } from "./api.js";
import { browserCamera, deviceCamera } from "./cameras.js";
import { enrollFrame } from "./enrolling.js";
import { markInView } from "./gallery.js";
import { draw, fillsFrame, placeOf, put } from "./overlay.js";
import { complain, find, make, sleep } from "./ui.js";

const DRAG_PIXELS = 8;
const HINTS = {
  face: "Click a face, or drag a box around one.",
  search: "Drag a box around the thing.",
  crop: "Drag a box, or enroll the whole frame.",
  dense: "Drag a box tightly around the thing.",
};

const frame = find("#frame");
const form = find("#enroll");
let finder;
let turn = 0; // a camera stops when this moves on
let camera;
let shown; // {blob, result} of the frame on screen
let frozen = false;
let selection;
let region; // a model that names whole frames would not notice a small thing, so the page asks it about this box

export function startViewer(status) {
  finder = status.finder === "crop" && !status.whole_frame ? "search" : status.finder;
  find("#enroll-hint").textContent = HINTS[finder];
  document.body.classList.toggle("no-unknowns", finder === "dense"); // it looks only for what is enrolled
  const choices = [
    ...(status.camera ? [["device", "The device's camera"]] : []),
    ["user", "This browser's camera"],
    ...(matchMedia("(pointer: coarse)").matches ? [["environment", "This browser's rear camera"]] : []),
    ["off", "Camera off"],
  ];
  find("#source").replaceChildren(...choices.map(([value, textContent]) => make("option", { value, textContent })));
  switchTo(status.camera ? "device" : "off");
}

function showIdle(text, canStart = false) {
  find("#idle-text").textContent = text;
  find("#start").hidden = !canStart;
  show(undefined);
}

function show(next) {
  shown = next;
  frame.hidden = find("#freeze").disabled = !shown;
  find("#idle").hidden = Boolean(shown);
  markInView(shown?.result.matches.map((match) => match.label) ?? []);
}

async function switchTo(choice) {
  const mine = ++turn;
  camera?.close();
  watchRegion(undefined);
  find("#source").value = choice;
  if (choice === "off") return showIdle("Show the camera a face or an object, and give it a name.", true);
  showIdle("Waiting for the camera…");
  let opened;
  try {
    opened = choice === "device" ? deviceCamera() : await browserCamera(choice);
  } catch (error) {
    return mine === turn && showIdle(error.message, true);
  }
  if (mine === turn) camera = opened;
  const live = () => mine === turn && !frozen;
  while (mine === turn) {
    try {
      if (frozen || document.hidden) {
        await sleep(50);
        continue;
      }
      const next = await opened.next();
      const bitmap = await createImageBitmap(next.blob);
      if (region) {
        const { width, height } = bitmap;
        const answer = await call("POST", "recognize", { query: { box: inPixels(region, bitmap) }, body: next.blob });
        next.result = { ...answer, width, height };
      }
      if (live()) {
        draw(bitmap, next.result);
        show(next);
      }
      bitmap.close();
    } catch (error) {
      if (live()) showIdle(error.message);
      await sleep(1000);
    }
  }
  opened.close();
}

function watchRegion(place) {
  region = place;
  find("#whole").hidden = !place;
}

function inPixels(place, { width, height }) {
  return place?.map((share, axis) => Math.round(share * (axis % 2 ? height : width))).join(",");
}

function select(place) {
  selection = place;
  find("#selection").hidden = !place;
  if (place) put(find("#selection"), place);
}

function freeze(on) {
  frozen = on;
  frame.classList.toggle("frozen", on);
  form.hidden = !on;
  find("#controls").hidden = on;
  const { matches } = shown.result;
  const obvious = finder === "face" && matches.length === 1 ? placeOf(matches[0], shown.result) : region;
  select(on ? obvious : undefined);
  if (!on) form.reset();
}

function pointOf(event) {
  const { left, top, width, height } = frame.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
}

function findAt([x, y]) {
  if (finder === "crop" && !region) return undefined;
  const things = shown.result.matches.filter((match) => match.label !== null || !fillsFrame(match, shown.result));
  const places = things.map((match) => placeOf(match, shown.result));
  return places.findLast(([left, top, width, height]) => x >= left && y >= top && x <= left + width && y <= top + height);
}

frame.onpointerdown = (down) => {
  if (down.button) return;
  // A finger on the live picture may be about to scroll, so it freezes only on a tap.
  if (!frozen && down.pointerType === "mouse") freeze(true);
  const [startX, startY] = pointOf(down);
  let dragged = false;
  frame.setPointerCapture(down.pointerId);
  frame.onpointermove = (move) => {
    dragged ||= frozen && Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) > DRAG_PIXELS;
    const [x, y] = pointOf(move);
    if (dragged) select([Math.min(x, startX), Math.min(y, startY), Math.abs(x - startX), Math.abs(y - startY)]);
  };
  frame.onpointercancel = () => (frame.onpointermove = frame.onpointerup = null);
  frame.onpointerup = (up) => {
    frame.onpointercancel();
    if (!frozen) freeze(true);
    if (!dragged) select(findAt([startX, startY]));
    if (up.pointerType === "mouse") find("#name").focus();
  };
};

async function enroll(label) {
  form.inert = true;
  try {
    await enrollFrame(label, shown.blob, inPixels(selection, find("#picture")));
    if (finder === "crop") watchRegion(selection);
    freeze(false);
  } catch (error) {
    complain(error);
  }
  form.inert = false;
}

form.onsubmit = (event) => {
  event.preventDefault();
  enroll(find("#name").value.trim());
};
find("#negative").onclick = () => enroll(null);
find("#resume").onclick = () => freeze(false);
find("#freeze").onclick = () => {
  freeze(true);
  if (matchMedia("(pointer: fine)").matches) find("#name").focus();
};
find("#whole").onclick = () => watchRegion(undefined);
find("#start").onclick = () => switchTo("user");
find("#source").onchange = (event) => switchTo(event.target.value);
addEventListener("keydown", (event) => event.key === "Escape" && frozen && !find("dialog[open]") && freeze(false));
