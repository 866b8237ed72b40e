/** Draws the skeletons in their room or on a bare floor, with a camera that the operator can drag. */

import { project, view } from "./camera.js";
import { find } from "./dom.js";
import { drawRoom, followScene, highlight, objectCount } from "./room_drawing.js";
import { transformed } from "./boxes.js";

/** @import {Face, Figure, LiveScene, Look, Point} from "./api.js" */

const COLOURS = ["#ffb454", "#5cc8ff", "#c792ea", "#3ddc97"];
const FLOOR_M = 3;
const GAZE = "#ff6ad5";
const FRAMING = { bare: { yaw: -0.4, pitch: 0.3, zoom: 1 }, furnished: { yaw: 0.3, pitch: 0.55, zoom: 0.56 } };
// In a room, the camera stays still while the people are this near, so that the room need not be redrawn.
const LEEWAY_M = 1.3;
// Poses arrive ten times a second. Easing towards each one makes the movement smooth.
const EASE_MS = 70;
const [FRAME_MS, COVERED_FRAME_MS] = [30, 300];
const canvas = find("stage", HTMLCanvasElement);
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @type {Figure[]} */
let targets = [];
/** @type {Map<string, Point[]>} */
let eased = new Map();
/** @type {{points: Point[], look?: Look}[]} */
let rays = [];
/** @type {Look[]} */
let looks = [];
let drawnAt = 0;
let furnished = false;

/** @param {Figure[]} figures @param {Face[]} faces @param {LiveScene | null} scene */
export function showFigures(figures, faces, scene) {
  targets = figures;
  followScene(scene);
  looks = scene?.looks.filter(({ target }) => target) ?? [];
  const placement = scene?.placement;
  const cast = looks.flatMap((look) =>
    placement && look.point ? [{ points: [look.origin, look.point].map((point) => transformed(point, placement)), look }] : [],
  );
  const free = faces.filter(({ wearer }) => !cast.some(({ look }) => look.wearer === wearer));
  rays = [...cast, ...free.flatMap(({ ray }) => (ray ? [{ points: ray }] : []))];
  canvas.dataset.objects = String(objectCount());
  canvas.dataset.lookedAt = looks.map(({ label }) => label).join(", ");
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
  write(figure.name.split("/").slice(2).join("/"), label.x, label.y);
}

/** Writes text with a dark outline, so that it is readable on any background. @param {string} text @param {number} x @param {number} y */
function write(text, x, y) {
  Object.assign(pen, { strokeStyle: "#0c1017", lineWidth: 3.5 * devicePixelRatio });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

/** Writes a caption below a point, and keeps it inside the picture. @param {string} text @param {{x: number, y: number}} place */
function caption(text, { x, y }) {
  const { width, fontBoundingBoxAscent: height } = pen.measureText(text);
  const within = (/** @type {number} */ at, /** @type {number} */ margin, /** @type {number} */ size) => Math.max(margin, Math.min(size - margin, at));
  write(text, within(x, (width + height) / 2, canvas.width), within(y + 1.7 * height, 1.3 * height, canvas.height));
}

/** @param {Figure[]} people @param {number} step */
function frame(people, step) {
  if (furnished !== (furnished = objectCount() > 0)) Object.assign(view, furnished ? FRAMING.furnished : FRAMING.bare);
  Object.assign(view, { width: canvas.width, height: canvas.height });
  if (!people.length) return;
  const mean = (/** @type {number} */ axis) => people.reduce((sum, { points }) => sum + points[0][axis], 0) / people.length;
  const [dx, dz] = [mean(0) - view.x, mean(2) - view.z];
  if (furnished && Math.hypot(dx, dz) < LEEWAY_M) return;
  view.x += 0.04 * step * dx;
  view.z += 0.04 * step * dz;
}

function drawFloor() {
  pen.strokeStyle = "#263143";
  for (let at = -FLOOR_M; at <= FLOOR_M; at += 0.5) {
    line([at, 0, -FLOOR_M], [at, 0, FLOOR_M], 0);
    line([-FLOOR_M, 0, at], [FLOOR_M, 0, at], 0);
  }
}

/** @param {number} now */
function draw(now) {
  requestAnimationFrame(draw);
  if (now - drawnAt < (document.querySelector("dialog[open]") ? COVERED_FRAME_MS : FRAME_MS)) return;
  const step = 1 - Math.exp((drawnAt - now) / EASE_MS);
  drawnAt = now;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  eased = new Map(
    [...targets, ...rays.map(({ points }, index) => ({ name: `gaze ${index}`, points }))].map(({ name, points }) => {
      const before = eased.get(name);
      if (before?.length !== points.length) return [name, points];
      const blend = (/** @type {Point} */ point, /** @type {number} */ row) =>
        /** @type {Point} */ (point.map((value, axis) => before[row][axis] + step * (value - before[row][axis])));
      return [name, points.map(blend)];
    }),
  );
  const people = targets.filter(isSkeleton);
  if (!canvas.width || !canvas.height) return;
  frame(people, step);

  pen.lineCap = pen.lineJoin = "round";
  if (furnished) drawRoom(pen);
  else drawFloor();
  pen.fillStyle = pen.strokeStyle = GAZE;
  for (const { look } of rays) if (look?.target) highlight(pen, look.target);
  const style = getComputedStyle(canvas);
  pen.font = `600 ${parseFloat(style.fontSize) * devicePixelRatio}px ${style.fontFamily}`;
  pen.textAlign = "center";
  const farFirst = [...targets].sort((a, b) => project(a.points[0]).scale - project(b.points[0]).scale);
  for (const figure of farFirst) {
    const colour = isSkeleton(figure) ? (figure.colour ?? COLOURS[people.indexOf(figure) % COLOURS.length]) : "#9aa7b8";
    drawFigure(figure, eased.get(figure.name) ?? figure.points, colour);
  }
  rays.forEach(({ points, look }, index) => {
    const [from, to] = eased.get(`gaze ${index}`) ?? points;
    pen.fillStyle = pen.strokeStyle = GAZE;
    line(from, to, furnished ? 0.025 : 0.012);
    disc(to, furnished ? 0.05 : 0.03);
    // A person gets no caption, because their name is already drawn.
    if (look?.label && !look.target?.startsWith(`${look.label}:`)) caption(look.label, project(to));
  });
  const unplaced = looks.filter((look) => !rays.some((ray) => ray.look === look));
  pen.fillStyle = GAZE;
  caption(unplaced.map(({ wearer, label }) => `${wearer} looks at ${label}`).join(" · "), { x: canvas.width / 2, y: canvas.height });
  if (!targets.length) {
    pen.fillStyle = "#9aa7b8";
    write("No skeleton is being tracked", canvas.width / 2, canvas.height / 4);
  }
}

canvas.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  view.yaw -= event.movementX / 200;
  view.pitch = Math.min(1.5, Math.max(0.05, view.pitch + event.movementY / 200));
});
canvas.addEventListener("dblclick", () => (view.zoom = view.zoom === 1 ? FRAMING.furnished.zoom : 1));
requestAnimationFrame(draw);
