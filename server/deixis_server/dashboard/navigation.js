/** The links between the hub's pages, and who is signed in. */

import { call } from "./api.js";
import { make } from "./dom.js";

const PAGES = { "/": "Record", "/study": "Study", "/people": "People", "/games": "Games" };

/** @param {[string, string]} page */
const link = ([href, text]) => make("a", { href, ariaCurrent: href === location.pathname ? "page" : null }, text);

/** Puts the links into the page's header, after the name Deixis if that is there. */
export function showNavigation() {
  const [navigation, name] = [make("nav", { id: "pages", ariaLabel: "Pages" }, ...Object.entries(PAGES).map(link)), document.querySelector("header strong")];
  if (name) name.after(navigation);
  else document.querySelector("header")?.prepend(navigation);
  // A failure is ignored, because the page itself reports an unreachable hub.
  call("GET", "/access").then((bearer) => showBearer(navigation, bearer), () => null);
}

/** @param {HTMLElement} navigation @param {{name: string, role: string}} bearer */
function showBearer(navigation, { name, role }) {
  document.body.classList.toggle("admin", role === "admin");
  if (role === "admin") navigation.append(link(["/admin", "Access"]));
  const warning = role === "researcher" && location.pathname === "/" && make("b", { className: "warn" }, "This token cannot record");
  const leave = make("form", { id: "bearer", method: "post", action: "/sign-out" }, `${name}, ${role}`, warning, make("button", { className: "link" }, "Sign out"));
  // Ask first, because signing out by mistake would silence the alarms.
  leave.onsubmit = () => confirm("Sign out? A take that is recording goes on, with no alarms here.");
  navigation.closest("header")?.append(leave);
}
