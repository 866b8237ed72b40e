/** The entry point of the Study page: a search across sessions, and the checklist of what is still to record. */

import { attempt } from "./alarms.js";
import { refreshChecklist } from "./checklist.js";
import { sleep } from "./dom.js";
import { showNavigation } from "./navigation.js";
import { search } from "./search.js";

const CHECKLIST_EVERY_MS = 10000;

showNavigation();
search(new URLSearchParams(location.search));
for (;;) {
  await attempt("The checklist", refreshChecklist);
  await sleep(CHECKLIST_EVERY_MS);
}
