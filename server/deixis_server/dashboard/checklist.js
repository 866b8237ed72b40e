/** The study's checklist, with a row per participant and a column per room and scenario, and the dialog that edits its plan. */

import { call, causeOf } from "./api.js";
import { find, make, render, showDialog } from "./dom.js";
import { fieldAt, saveFields, showRefusal } from "./edits.js";
import { MARKS, titleOf } from "./session_actions.js";

/**
 * @typedef {{id: string, name: string, take: number, mark: string}} Take
 * @typedef {{participants: string[], rooms: string[], scenarios: string[], role: string | null}} Plan
 * @typedef {{plan: Plan, saved: boolean, recorded: number, remaining: number, unplanned: Take[],
 *   cells: {participant: string, room: string, scenario: string, takes: Take[]}[]}} Checklist
 */

const MOST_UNPLANNED = 30;
const ROLES = { "": "In either role", main: "As main speaker", interlocutor: "As interlocutor" };

export async function refreshChecklist() {
  /** @type {Checklist} */
  const list = await call("GET", "/checklist");
  const { saved, recorded, remaining, unplanned } = list;
  const total = recorded + remaining;
  render(find("tally", HTMLElement), list, () => [
    ...(total ? [make("progress", { max: total, value: recorded }), make("b", {}, `${recorded} of ${total} recorded, ${remaining} to go`)] : []),
    make("span", { className: "dim" }, saved ? "" : total ? "There is no plan yet, so this lists what the sessions have." : "No session has a participant, a room and a scenario yet."),
    make("button", { onclick: () => editPlan(list) }, "Edit the plan…"),
  ]);
  render(find("checklist", HTMLElement), list, () => (total ? rows(list) : []));
  render(find("unplanned", HTMLElement), unplanned, () => {
    const [latest, rest] = [unplanned.slice(-MOST_UNPLANNED), unplanned.length - MOST_UNPLANNED];
    return latest.length ? ["Outside the plan:", ...latest.map((take) => link(take, titleOf(take))), rest > 0 ? ` and ${rest} older` : ""] : [];
  });
}

/** @param {Take} take @param {string} text */
function link(take, text) {
  const title = [titleOf(take), MARKS[take.mark]].filter(Boolean).join(": ");
  return make("a", { href: `/review?session=${take.id}`, title, className: take.mark ? "marked" : "" }, text);
}

/** @param {Checklist} list */
function rows({ plan: { participants, rooms, scenarios }, cells }) {
  const takesOf = new Map(cells.map(({ participant, room, scenario, takes }) => [JSON.stringify([participant, room, scenario]), takes]));
  const columns = rooms.flatMap((room) => scenarios.map((scenario) => [room, scenario]));
  const cell = (/** @type {string[]} */ names) => {
    const takes = takesOf.get(JSON.stringify(names)) ?? [];
    const isDone = takes.some(({ mark }) => !mark);
    const links = takes.map((take) => link(take, `${take.mark ? "" : "✓ "}take ${take.take}`));
    return make("td", { className: isDone ? "recorded" : "", title: names.join(" · ") }, ...links, !isDone && "to record");
  };
  return [
    make("tr", {}, make("th"), ...rooms.map((room) => make("th", { scope: "colgroup", colSpan: scenarios.length }, room))),
    make("tr", {}, make("th"), ...columns.map(([, scenario]) => make("th", { scope: "col" }, scenario))),
    ...participants.map((who) => make("tr", {}, make("th", { scope: "row" }, who), ...columns.map((column) => cell([who, ...column])))),
  ];
}

/** @param {Checklist} list */
function editPlan({ plan, saved }) {
  const form = make("form", {}, make("p", { className: "dim" }, "One name a line. Every participant is to do every scenario in every room."));
  const fields = Object.entries({ Participants: plan.participants, Rooms: plan.rooms, Scenarios: plan.scenarios }).map(([text, names]) => {
    const input = make("textarea", { required: true });
    form.append(make("label", {}, text, input));
    const field = fieldAt(input, [text.toLowerCase()], saved ? names : [], (listed) => listed.join("\n"), (typed) => typed.split("\n").filter((line) => line.trim()));
    input.value = names.join("\n");
    return field;
  });
  const role = make("select", {}, ...Object.entries(ROLES).map(([value, text]) => make("option", { value }, text)));
  fields.push(fieldAt(role, ["role"], plan.role, undefined, (value) => value || null));
  const finish = () => refreshChecklist().finally(() => dialog.close());
  const forget = make("button", { type: "button", disabled: !saved }, "Go by the sessions instead");
  const save = make("button", {}, "Save");
  forget.onclick = () => call("DELETE", "/checklist/plan", { seen: plan }).then(finish, (error) => showRefusal(save, causeOf(error)));
  form.append(make("label", {}, "A take counts", role), forget, save);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await saveFields(fields, (changes) => call("PUT", "/checklist/plan", changes), () => form.requestSubmit())) finish();
  });
  const dialog = showDialog("plan", "The study’s plan", form);
}
