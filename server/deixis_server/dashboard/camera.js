/** The camera of the skeleton view, which orbits a point at hip height. */

/** @import {Point} from "./api.js" */

const DISTANCE_M = 7;
const FOCUS_Y_M = 0.85;
export const NEAR_M = 0.3;

export const view = { yaw: -0.4, pitch: 0.3, zoom: 1, x: 0, z: 0, width: 1, height: 1 };

/** Converts a point to the camera's frame: metres to the right, up and ahead. @param {Point} point @returns {Point} */
export function seen([x, y, z]) {
  const [dx, dy, dz] = [x - view.x, y - FOCUS_Y_M, z - view.z];
  const across = dx * Math.cos(view.yaw) - dz * Math.sin(view.yaw);
  const towards = dx * Math.sin(view.yaw) + dz * Math.cos(view.yaw);
  const up = dy * Math.cos(view.pitch) - towards * Math.sin(view.pitch);
  return [across, up, DISTANCE_M - dy * Math.sin(view.pitch) - towards * Math.cos(view.pitch)];
}

/** Screen position, and pixels per metre at that depth. @param {Point} ahead As from `seen`. */
export function onScreen([across, up, depth]) {
  const scale = (2.3 * view.zoom * Math.min(view.height, view.width * 0.7)) / Math.max(depth, NEAR_M);
  return { x: view.width / 2 + across * scale, y: view.height / 2 - up * scale, scale };
}

/** @param {Point} point */
export function project(point) {
  return onScreen(seen(point));
}

/** Projects a convex polygon onto the screen, without its part behind the camera. @param {Point[]} ahead As from `seen`. */
export function clipped(ahead) {
  if (ahead.every((point) => point[2] >= NEAR_M)) return ahead.map(onScreen);
  return ahead.flatMap((from, index) => {
    const to = ahead[(index + 1) % ahead.length];
    const share = (NEAR_M - from[2]) / (to[2] - from[2]);
    const crossing = /** @type {Point} */ (from.map((value, axis) => value + share * (to[axis] - value)));
    return [...(from[2] >= NEAR_M ? [from] : []), ...(share > 0 && share < 1 ? [crossing] : [])].map(onScreen);
  });
}

/** @returns {Point} */
export function focus() {
  return [view.x, FOCUS_Y_M, view.z];
}

/** @returns {Point} */
export function eye() {
  const level = DISTANCE_M * Math.cos(view.pitch);
  return [view.x + level * Math.sin(view.yaw), FOCUS_Y_M + DISTANCE_M * Math.sin(view.pitch), view.z + level * Math.cos(view.yaw)];
}
