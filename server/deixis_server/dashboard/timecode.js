/** Shows the running timecode, and whether it is locked. */

import { find, setText } from "./dom.js";

/** @import {Timecode} from "./api.js" */

const STATES = { locked: "Locked", disagreeing: "Sources disagree", freewheeling: "Lost, counting on", none: "No timecode" };
const box = find("timecode", HTMLElement);

/** @param {Timecode | null} timecode */
export function showTimecode(timecode) {
  const [label, lock] = box.children;
  box.dataset.lock = timecode?.state ?? "none";
  setText(label, timecode?.label ?? "--:--:--:--");
  setText(lock, timecode ? [STATES[timecode.state], timecode.rate && `${timecode.rate} fps`].filter(Boolean).join(" · ") : "");
  const others = timecode?.comparisons.map(({ source, anchor, late_ns }) => `${source}: ${(late_ns / 1e6).toFixed(1)} ms after ${anchor}`);
  box.title = timecode?.source ? [`From ${timecode.source}`, ...(others ?? [])].join("\n") : "";
}
