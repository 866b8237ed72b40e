/** Lists the releases whose copies must be recalled, until somebody marks each as recalled. */

import { call, causeOf } from "./api.js";
import { find, make, render } from "./dom.js";

/** @typedef {{release: string, cause: string}} Recall */

export async function showRecalls() {
  /** @type {Recall[]} */
  const recalls = await call("GET", "/recalls");
  render(find("recalls", HTMLElement), recalls, () => recalls.map(row));
}

/** @param {Recall} recall */
function row({ release, cause }) {
  const failure = make("span", { role: "alert" });
  const mark = async () => {
    if (!confirm(`Have all copies of ${release} been recalled? The hub then deletes its own copy.`)) return;
    await call("POST", `/releases/${encodeURIComponent(release)}/recalled`)
      .then(showRecalls)
      .catch((error) => (failure.textContent = ` It was not marked: ${causeOf(error)}`));
  };
  return make("p", { className: "bad" }, `Recall all copies of release ${release}. It ${cause}. `, make("button", { onclick: mark }, "Mark as recalled…"), failure);
}
