/** The geometry of boxes. Each axis of a block goes from its centre to the middle of a side. */

/** @import {OutlineBox, Point, Pose} from "./api.js" */
/** @typedef {{centre: Point, axes: Point[]}} Block */

// The least thickness, so that a flat object such as a picture still has sides.
const LEAST_M = 1e-3;

/** @param {Point} a @param {Point} b @returns {Point} */
const plus = (a, b, times = 1) => [a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]];
/** @param {Point} a @param {Point} b @returns {Point} */
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
/** @param {Point} a @param {number} length */
const sized = (a, length) => plus([0, 0, 0], a, length / (Math.hypot(...a) || 1));
/** @param {Point} a @param {Point} b */
export const minus = (a, b) => plus(a, b, -1);
/** @param {Point} a @param {Point} b */
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @param {OutlineBox} box @returns {Block} */
export function blockOf({ centre, half_axes }) {
  const thick = (/** @type {Point} */ axis, /** @type {number} */ index) =>
    Math.hypot(...axis) >= LEAST_M ? axis : sized(cross(half_axes[(index + 1) % 3], half_axes[(index + 2) % 3]), LEAST_M);
  return { centre, axes: half_axes.map(thick) };
}

/** @param {Point} v @param {Pose} pose */
function turned(v, [, , , i, j, k, w]) {
  return plus(v, cross([i, j, k], plus(cross([i, j, k], v), v, w)), 2 / (i * i + j * j + k * k + w * w));
}

/** Transforms a point from a pose's local frame into the outer frame. @param {Point} point @param {Pose} pose */
export function transformed(point, pose) {
  return plus(turned(point, pose), [pose[0], pose[1], pose[2]]);
}

/** @param {Block} block @param {Pose} pose @returns {Block} */
export function placed({ centre, axes }, pose) {
  return { centre: transformed(centre, pose), axes: axes.map((axis) => turned(axis, pose)) };
}

/** The smallest block along x, y and z that contains these blocks. @param {Block[]} blocks @returns {Block} */
export function wrapping(blocks) {
  const ends = [0, 1, 2].map((n) => blocks.flatMap(({ centre, axes }) => {
    const reach = axes.reduce((sum, axis) => sum + Math.abs(axis[n]), 0);
    return [centre[n] - reach, centre[n] + reach];
  }));
  const [low, high] = [Math.min, Math.max].map((pick) => /** @type {Point} */ (ends.map((each) => pick(...each))));
  const [x, y, z] = minus(high, low).map((size) => size / 2);
  return { centre: plus(low, [x, y, z]), axes: [[x, 0, 0], [0, y, 0], [0, 0, z]] };
}

/** @param {Block} block @param {Point} point */
export function contains({ centre, axes }, point) {
  return axes.every((axis) => Math.abs(dot(axis, minus(point, centre))) < dot(axis, axis));
}

/** Whether two points are on opposite sides of the block's middle plane across one axis. @param {Block} block @param {number} index @param {Point} one @param {Point} other */
export function isBetween({ centre, axes }, index, one, other) {
  return dot(axes[index], minus(one, centre)) * dot(axes[index], minus(other, centre)) < 0;
}

/** A block's faces. Their corners are anticlockwise when seen from outside. @param {Block} block */
export function facesOf({ centre, axes }) {
  const handed = dot(cross(axes[0], axes[1]), axes[2]) < 0 ? -1 : 1;
  return axes.flatMap((axis, index) => [1, -1].map((side) => {
    const [middle, u, v, turn] = [plus(centre, axis, side), axes[(index + 1) % 3], axes[(index + 2) % 3], side * handed];
    const corners = [[-1, -turn], [1, -turn], [1, turn], [-1, turn]].map(([a, b]) => plus(plus(middle, u, a), v, b));
    return { centre: middle, normal: sized(axis, side), corners };
  }));
}
