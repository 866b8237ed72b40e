/** Live skeletons on a floor, seen from a camera that the operator can drag around them. */

import { find } from "./dom.js";

/** @import {Figure, Point} from "./api.js" */

const COLOURS = ["#ffb454", "#5cc8ff", "#c792ea", "#3ddc97"];
const FLOOR_M = 3;
const CAMERA_M = 7;
// Poses come ten times a second; easing towards each hides the steps.
const EASE_MS = 70;
const FRAME_MS = 30;
const canvas = find("stage", HTMLCanvasElement);
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

const view = { yaw: -0.4, pitch: 0.3, zoom: 1, x: 0, z: 0 };
/** @type {Figure[]} */
let targets = [];
/** @type {Map<string, Point[]>} */
let eased = new Map();
/** @type {[Point, Point][]} */
let rays = [];
let drawnAt = 0;

/** @param {Figure[]} figures @param {[Point, Point][]} gazes */
export function showFigures(figures, gazes) {
  targets = figures;
  rays = gazes;
  canvas.dataset.rays = String(rays.length);
  canvas.dataset.skeletons = String(figures.filter(isSkeleton).length);
}

/** @param {Figure} figure */
function isSkeleton(figure) {
  return figure.points.length > 1;
}

/** @param {Figure} figure @param {number} row */
function isPalm(figure, row) {
  return figure.parents.filter((parent) => parent === row).length > 3;
}

/** Screen position, and pixels per metre at that depth. @param {Point} point */
function project([x, y, z]) {
  const [dx, dy, dz] = [x - view.x, y - 0.85, z - view.z];
  const across = dx * Math.cos(view.yaw) - dz * Math.sin(view.yaw);
  const towards = dx * Math.sin(view.yaw) + dz * Math.cos(view.yaw);
  const up = dy * Math.cos(view.pitch) - towards * Math.sin(view.pitch);
  const depth = CAMERA_M - dy * Math.sin(view.pitch) - towards * Math.cos(view.pitch);
  const scale = (2.3 * view.zoom * Math.min(canvas.height, canvas.width * 0.7)) / Math.max(depth, 0.3);
  return { x: canvas.width / 2 + across * scale, y: canvas.height / 2 - up * scale, scale };
}

/** @param {Point} from @param {Point} to @param {number} widthM */
function line(from, to, widthM) {
  const [a, b] = [project(from), project(to)];
  pen.lineWidth = Math.max(1, widthM * Math.min(a.scale, b.scale));
  pen.beginPath();
  pen.moveTo(a.x, a.y);
  pen.lineTo(b.x, b.y);
  pen.stroke();
}

/** @param {Point} centre @param {number} radiusM @param {number} flattening */
function disc(centre, radiusM, flattening = 1) {
  const { x, y, scale } = project(centre);
  pen.beginPath();
  pen.ellipse(x, y, radiusM * scale, radiusM * scale * flattening, 0, 0, 2 * Math.PI);
  pen.fill();
}

/** @param {Figure} figure @param {Point[]} points @param {string} colour */
function drawFigure(figure, points, colour) {
  const [rootX, , rootZ] = points[0];
  pen.fillStyle = "#0006";
  disc([rootX, 0, rootZ], isSkeleton(figure) ? 0.33 : 0.08, Math.sin(view.pitch));
  pen.fillStyle = pen.strokeStyle = colour;
  if (!isSkeleton(figure)) line(points[0], [rootX, 0, rootZ], 0.004);
  figure.parents.forEach((parent, row) => {
    if (parent === null) return disc(points[row], 0.045);
    const length = Math.hypot(...points[row].map((value, axis) => value - points[parent][axis]));
    line(points[parent], points[row], length < 0.06 || isPalm(figure, parent) ? 0.015 : 0.055);
  });
  if (figure.head !== null) {
    const [x, y, z] = points[figure.head];
    disc([x, y + 0.07, z], 0.11);
  }
  const label = project([rootX, Math.max(...points.map(([, y]) => y)) + (isSkeleton(figure) ? 0.27 : 0.12), rootZ]);
  pen.fillText(figure.name.split("/").slice(2).join("/"), label.x, label.y);
}

/** @param {number} now */
function draw(now) {
  requestAnimationFrame(draw);
  if (now - drawnAt < FRAME_MS) return;
  const step = 1 - Math.exp((drawnAt - now) / EASE_MS);
  drawnAt = now;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  eased = new Map(
    [...targets, ...rays.map((points, index) => ({ name: `gaze ${index}`, points }))].map(({ name, points }) => {
      const before = eased.get(name);
      if (before?.length !== points.length) return [name, points];
      const blend = (/** @type {Point} */ point, /** @type {number} */ row) =>
        /** @type {Point} */ (point.map((value, axis) => before[row][axis] + step * (value - before[row][axis])));
      return [name, points.map(blend)];
    }),
  );
  const people = targets.filter(isSkeleton);
  for (const { points } of people) {
    view.x += (0.04 * step * (points[0][0] - view.x)) / people.length;
    view.z += (0.04 * step * (points[0][2] - view.z)) / people.length;
  }

  pen.lineCap = "round";
  pen.strokeStyle = "#263143";
  for (let at = -FLOOR_M; at <= FLOOR_M; at += 0.5) {
    line([at, 0, -FLOOR_M], [at, 0, FLOOR_M], 0);
    line([-FLOOR_M, 0, at], [FLOOR_M, 0, at], 0);
  }
  const style = getComputedStyle(canvas);
  pen.font = `600 ${parseFloat(style.fontSize) * devicePixelRatio}px ${style.fontFamily}`;
  pen.textAlign = "center";
  const farFirst = [...targets].sort((a, b) => project(a.points[0]).scale - project(b.points[0]).scale);
  for (const figure of farFirst) {
    const colour = isSkeleton(figure) ? COLOURS[people.indexOf(figure) % COLOURS.length] : "#9aa7b8";
    drawFigure(figure, eased.get(figure.name) ?? figure.points, colour);
  }
  pen.fillStyle = pen.strokeStyle = "#ff6ad5";
  rays.forEach((ray, index) => {
    const [from, to] = eased.get(`gaze ${index}`) ?? ray;
    line(from, to, 0.012);
    disc(to, 0.03);
  });
  if (!targets.length) {
    pen.fillStyle = "#9aa7b8";
    pen.fillText("No skeleton is being tracked", canvas.width / 2, canvas.height / 4);
  }
}

canvas.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  view.yaw -= event.movementX / 200;
  view.pitch = Math.min(1.5, Math.max(0.05, view.pitch + event.movementY / 200));
});
canvas.addEventListener("dblclick", () => (view.zoom = view.zoom === 1 ? 0.55 : 1));
requestAnimationFrame(draw);
