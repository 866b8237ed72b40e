/** Draws the room around the skeletons as boxes. It is redrawn only when an object or the camera has moved. */

import { call } from "./api.js";
import { clipped, eye, focus, seen, view } from "./camera.js";
import { Raster } from "./raster.js";
import { blockOf, contains, dot, facesOf, isBetween, minus, placed, wrapping } from "./boxes.js";

/** @import {LiveScene, Outline, OutlinedObject, Point, Pose} from "./api.js" */
/** @import {Block} from "./boxes.js" */
/** @typedef {{object: OutlinedObject, poses: Pose[], whole: Block, parts: (Block & {rgb: number[]})[]}} Thing */

const RETRY_MS = 2000;
// The largest share of the page's time that redrawing may take while objects move.
const BUSY_SHARE = 0.15;
// Edges are smoothed by drawing at a higher resolution, up to this many pixels.
const MOST_PIXELS = 900_000;
const LIGHT = /** @type {Point} */ ([0.35, 0.85, 0.4]);
// The room is dimmed, so that the people stand out.
const [AMBIENT, DIRECT] = [0.5, 0.22];
const TALL_M = 1.3;
const THIN_M = 0.5;
const WALL_M = 1.5;
const LARGE_M = 2.3;
const raster = new Raster();

/** @type {LiveScene | null} */
let scene = null;
/** @type {(Outline & {key: string}) | null} */
let outline = null;
/** @type {Map<string, Thing>} */
let things = new Map();
let [askAt, changes] = [0, 0];
let drawn = { camera: "", changes: -1, restUntil: 0 };

/** @param {LiveScene | null} live */
export function followScene(live) {
  scene = live?.placement ? live : null;
  if (scene && scene.key !== outline?.key && performance.now() >= askAt) fetchOutline(scene);
  arrange();
}

/** @param {LiveScene} asked */
async function fetchOutline({ key, room, outline: path = "/scene/outline" }) {
  askAt = Infinity;
  /** @type {Outline | null} */
  const fresh = await call("GET", path).catch(() => null);
  if (fresh?.room === room) outline = { ...fresh, key };
  askAt = outline?.key === key ? 0 : performance.now() + RETRY_MS;
}

function arrange() {
  const [before, placement] = [things, scene?.placement];
  const [poses, absent] = [new Map(Object.entries(scene?.poses ?? {})), new Set(scene?.absent)];
  things = new Map();
  for (const object of outline && outline.room === scene?.room ? outline.objects : []) {
    if (!placement || absent.has(object.name) || !object.boxes.length) continue;
    const [known, pose] = [before.get(object.name), poses.get(object.name) ?? object.pose];
    const same = known?.object === object && isAlike(known.poses[0], pose) && isAlike(known.poses[1], placement);
    things.set(object.name, same ? known : thingOf(object, [pose, placement]));
    if (!same) changes += 1;
  }
  if (things.size !== before.size) changes += 1;
}

/** @param {Pose} one @param {Pose} other */
function isAlike(one, other) {
  return one.every((value, index) => Math.abs(value - other[index]) < 1e-3);
}

/** @param {OutlinedObject} object @param {Pose[]} poses @returns {Thing} */
function thingOf(object, poses) {
  const own = object.boxes.map(blockOf);
  const parts = own.map((block, index) => ({ ...poses.reduce(placed, block), rgb: object.boxes[index].colour }));
  return { object, poses, parts, whole: poses.reduce(placed, own.length > 1 ? wrapping(own) : own[0]) };
}

export function objectCount() {
  return things.size;
}

/** Whether a block hides the people: a wall or a ceiling on the camera's side, or something that hangs on it. @param {Block} block @param {number} leastM */
function isInTheWay(block, leastM) {
  const sizesM = block.axes.map((axis) => 2 * Math.hypot(...axis));
  const [thinM, narrowM] = [...sizesM].sort((a, b) => a - b);
  const topM = block.centre[1] + block.axes.reduce((sum, axis) => sum + Math.abs(axis[1]), 0);
  return topM > TALL_M && thinM < THIN_M && narrowM > leastM && isBetween(block, sizesM.indexOf(thinM), eye(), focus());
}

/** The faces to draw. For a box around the people, such as all walls in one mesh, these are its far sides. @param {Block} block */
function visibleFaces(block) {
  const [from, side] = [eye(), contains(block, focus()) ? -1 : 1];
  return facesOf(block)
    .filter(({ centre, normal }) => side * dot(normal, minus(from, centre)) > 0)
    .map(({ corners, normal }) => ({ corners: clipped(corners.map(seen)), lit: side * dot(normal, LIGHT) }));
}

function redraw() {
  const zoom = Math.min(2, Math.sqrt(MOST_PIXELS / (view.width * view.height)));
  raster.clear(Math.ceil(zoom * view.width), Math.ceil(zoom * view.height));
  for (const { whole, parts } of things.values()) {
    for (const part of isInTheWay(whole, 0) ? [] : parts) {
      for (const { corners, lit } of isInTheWay(part, WALL_M) ? [] : visibleFaces(part)) {
        raster.fill(corners, zoom, part.rgb.map((value) => 255 * value * (AMBIENT + DIRECT * lit)));
      }
    }
  }
  raster.finish();
}

/** @param {CanvasRenderingContext2D} pen */
export function drawRoom(pen) {
  const [camera, now] = [JSON.stringify(view), performance.now()];
  if (camera !== drawn.camera || (changes !== drawn.changes && now >= drawn.restUntil)) {
    redraw();
    drawn = { camera, changes, restUntil: now + (performance.now() - now) / BUSY_SHARE };
  }
  pen.drawImage(raster.canvas, 0, 0, view.width, view.height);
}

/** Highlights an object, even if it is hidden or was left out of the drawing. @param {CanvasRenderingContext2D} pen @param {string} name */
export function highlight(pen, name) {
  const thing = things.get(name);
  const trace = (/** @type {Block[]} */ blocks) => {
    pen.beginPath();
    for (const { corners } of blocks.flatMap(visibleFaces)) {
      for (const [index, { x, y }] of corners.entries()) index ? pen.lineTo(x, y) : pen.moveTo(x, y);
      pen.closePath();
    }
  };
  if (!thing) return;
  // A large object gets only an outline, because its tint would cover everything in front of it.
  const isLarge = thing.whole.axes.filter((axis) => 2 * Math.hypot(...axis) > LARGE_M).length > 1;
  trace(isLarge ? [] : thing.parts);
  pen.globalAlpha = 0.35;
  pen.fill();
  trace([thing.whole]);
  pen.globalAlpha = isLarge ? 0.45 : 1;
  pen.lineWidth = 1.5 * devicePixelRatio;
  pen.stroke();
  pen.globalAlpha = 1;
}
