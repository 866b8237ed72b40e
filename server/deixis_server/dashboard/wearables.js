/** Draws a small picture of each face, with its gaze direction, and of each gloved hand. */

import { find, make, render } from "./dom.js";

/** @import {Face, Hand, Wearables} from "./api.js" */

const SIZE = 100;
const FINGER_LENGTHS = [26, 40, 45, 41, 32];
const container = find("wearables", HTMLElement);

/** @param {Wearables} wearables */
export function showWearables({ faces, hands }) {
  // The same gloves may come both through Motive and over OSC.
  const distinct = [...new Map(hands.map((hand) => [`${hand.wearer} ${hand.side}`, hand])).values()];
  const items = [
    ...faces.map((face) => ({ kind: "face", wearer: face.wearer, part: "face", draw: drawFace(face) })),
    ...distinct.map((hand) => ({ kind: "hand", wearer: hand.wearer, part: hand.side, draw: drawHand(hand) })),
  ];
  render(container, items, () =>
    items.map(({ kind, wearer, part }) =>
      make("figure", { className: kind }, make("canvas", { width: 2 * SIZE, height: 2 * SIZE }), make("figcaption", {}, wearer, make("br"), part)),
    ),
  );
  container.querySelectorAll("canvas").forEach((canvas, index) => {
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.reset();
    pen.scale(2, 2);
    pen.lineCap = "round";
    pen.strokeStyle = pen.fillStyle = "#d5deea";
    items[index].draw(pen);
  });
}

/** @param {CanvasRenderingContext2D} pen @param {number} width @param {string} path */
function stroke(pen, width, path) {
  pen.lineWidth = width;
  pen.stroke(new Path2D(path));
}

/** Draws a face from the front, so the wearer's left is on the right. @param {Face} face */
function drawFace({ features, look }) {
  const { left_closed = 0, right_closed = 0, jaw = 0, smile = 0, brows = 0 } = features;
  const within = (/** @type {number} */ degrees) => Math.max(-1, Math.min(1, degrees / 30));
  return (/** @type {CanvasRenderingContext2D} */ pen) => {
    stroke(pen, 3, "M50 5a40 45 0 1 0 .01 0");
    for (const [x, closed] of [[33, right_closed], [67, left_closed]]) {
      const open = 15 * (1 - closed);
      stroke(pen, 2, `M${x - 12} 44q12 ${-open} 24 0q-12 ${open} -24 0`);
      stroke(pen, 2.5, `M${x - 10} ${30 - 8 * brows}q10 -5 20 0`);
      if (look && closed < 0.7) stroke(pen, 8, `M${x - 7 * within(look[0])} ${44 - 4 * within(look[1])}h.01`);
    }
    const [corner, sag] = [72 - 7 * smile, 12 * smile];
    stroke(pen, 2.5, `M35 ${corner}q15 ${sag} 30 0q-15 ${sag + 32 * jaw} -30 0`);
  };
}

/** Draws the back of a hand, as its wearer sees it. A curled finger is drawn short. @param {Hand} hand */
function drawHand({ side, curls }) {
  return (/** @type {CanvasRenderingContext2D} */ pen) => {
    if (side === "left") pen.transform(-1, 0, 0, 1, SIZE, 0);
    pen.beginPath();
    pen.roundRect(32, 58, 50, 37, [3, 3, 14, 16]);
    pen.fill();
    curls.forEach((curl, finger) => {
      const length = FINGER_LENGTHS[finger] * (1 - 0.92 * curl);
      stroke(pen, 10, finger ? `M${23.7 + 13.3 * finger} 58v${-length}` : `M35 84l${-0.85 * length} ${-0.8 * length}`);
    });
  };
}
