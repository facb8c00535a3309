// The inbox: opens a request without loading the page again, selects several, and listens to the keyboard.

import { adopt, adoptSession, main, merge, overtake, parse, redrawn, showChanges } from "./live.js";
import { warn } from "./notes.js";
import { all, settle } from "./layout_shifts.js";
import { retype, typedIn } from "./typed.js";

const inbox = document.querySelector(".inbox");
const [pane, everything] = ["request", "pick-all"].map((id) => document.getElementById(id));
// What was typed in requests that the reader has left, for when they come back.
const drafts = new Map();
let opening = 0;
let lastPicked;

const rows = () => all(inbox, "#requests > [data-item]");
const current = () => inbox.querySelector("#requests > [aria-current]");
const boxes = () => all(inbox, "[name=pick]:enabled");
const card = () => pane.querySelector("[data-card]");

function mark(item) {
  const row = rows().findLast((each) => each.dataset.item === item);
  for (const each of rows()) each.ariaCurrent = each === row ? "true" : null;
}

async function open(href, { focus = true, history: remembering = "pushState" } = {}) {
  const attempt = (opening += 1);
  overtake();
  // Until the next request is here, the one that the reader has left must not take a click.
  pane.inert = true;
  pane.ariaBusy = "true";
  try {
    const response = await fetch(href, { headers: { "X-Refresh": "any" } });
    const page = await parse(response);
    if (attempt !== opening) return;
    if (!response.ok || !adoptSession(page)) throw new Error(response.statusText);
    if (card()) drafts.set(card().dataset.item, "signed" in card().dataset ? [] : typedIn(card()));
    pane.replaceChildren(...[...page.getElementById(pane.id).children].map(adopt));
    if (card()) retype(card(), drafts.get(card().dataset.item) ?? []);
    if (remembering) history[remembering](null, "", href);
    overtake();
    merge(page);
    settle();
  } catch {
    warn("That request could not be opened. Reload the page, or sign in again in another tab.");
  }
  if (attempt !== opening) return;
  [pane.inert, pane.ariaBusy, pane.scrollTop] = [false, null, 0];
  mark(card()?.dataset.item);
  if (focus) card()?.focus({ preventScroll: true });
  // On a phone the request unfolds under its row.
  const unfolded = getComputedStyle(pane).overflowY === "visible";
  current()?.scrollIntoView({ block: unfolded ? "start" : "nearest" });
}

// Goes to the nearest request that is still open, in that direction. Returns whether there was one.
function step(by, options) {
  const inOrder = by > 0 ? rows() : rows().reverse();
  const row = inOrder.slice(inOrder.indexOf(current()) + 1).find((each) => !each.matches(".closed"));
  if (!row) return false;
  mark(row.dataset.item);
  row.querySelector("a").focus();
  open(row.querySelector("a").href, { history: "replaceState", ...options });
  return true;
}

// After a decision: the next one down, or else the first that is left, among new arrivals too.
function next() {
  if (step(1)) return;
  showChanges();
  mark();
  if (!step(1)) location.assign(inbox.dataset.start);
}

function countPicked() {
  for (const box of all(inbox, "[name=pick]:disabled")) box.checked = false;
  const count = boxes().filter((each) => each.checked).length;
  Object.assign(everything, { checked: count > 0 && count === boxes().length, indeterminate: count > 0 && count < boxes().length });
  everything.disabled = !boxes().length;
  const review = document.getElementById("review-picked");
  Object.assign(review, { disabled: !count, textContent: count ? `Review ${count} selected` : "Review selected" });
}

function pick({ target, shiftKey }) {
  const [from, to] = [boxes().indexOf(lastPicked), boxes().indexOf(target)].sort((a, b) => a - b);
  const range = target === everything ? boxes() : shiftKey && from >= 0 ? boxes().slice(from, to + 1) : [];
  for (const box of range) box.checked = target.checked;
  lastPicked = target;
  countPicked();
}

const KEYS = {
  j: () => step(1, { focus: false }),
  k: () => step(-1, { focus: false }),
  o: () => card()?.focus(),
  x: () => current()?.querySelector("[name=pick]")?.click(),
  a: () => everything.click(),
  r: () => document.getElementById("review-picked").click(),
  "/": () => document.getElementById("q").select(),
};

// No key decides: that always takes a button.
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape" && !event.target.closest(".drawer")) (current()?.querySelector("a") ?? main).focus();
    return;
  }
  const arrows = event.target.closest("#requests") ? { ArrowDown: KEYS.j, ArrowUp: KEYS.k } : {};
  const action = KEYS[event.key] ?? arrows[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function onClick(event) {
  const link = event.target.closest("[data-opens]");
  if (event.target.matches("[name=pick], #pick-all")) pick(event);
  else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    open(link.href);
  }
}

if (inbox) {
  inbox.classList.add("scripted");
  inbox.addEventListener("click", onClick);
  inbox.addEventListener("next", next);
  inbox.addEventListener("closed", countPicked);
  document.addEventListener("keydown", onKey);
  document.addEventListener("refreshed", () => {
    if (!pane.inert) mark(card()?.dataset.item);
    countPicked();
  });
  addEventListener("popstate", () => location.hash === "#main" || open(location.href, { history: null }));
  addEventListener("pageshow", redrawn);
  // Keeps the address short, so that it reads well when it is shared.
  inbox.querySelector("[role=search]").addEventListener("formdata", ({ formData }) => {
    const dated = formData.get("since") || formData.get("until");
    for (const [name, value] of [...formData]) if (!value || (name === "zone" && !dated)) formData.delete(name);
  });
  current()?.scrollIntoView({ block: "nearest" });
}
