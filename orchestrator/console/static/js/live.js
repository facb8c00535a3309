// Keeps a page fresh. Nothing in view that can be pressed moves, or is replaced, until the reader asks for it.
//
// The page fetches itself again and compares. A [data-list] holds [data-item]s, which are matched by id: new ones wait
// behind a button that counts them, and a request that has closed stays and says who closed it. Two items with the
// same data-item are versions of one request. A [data-part] follows the server, unless that would move something.

import { banner, close, make, warn } from "./notes.js";
import { all, ifNothingMoves, settle } from "./layout_shifts.js";
import { fieldsOf, retype, typedIn } from "./typed.js";

export const main = document.querySelector("main[data-refresh]");
// Each part as the server last wrote it, and the version of it that could not be shown without moving something.
const [served, waiting] = [new WeakMap(), new WeakMap()];
let latest, news;
// Counts the reader's actions. A refresh that began before the latest one is out of date, and is dropped.
let actions = 0;

export const overtake = () => (actions += 1);
export const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
export const redrawn = () => document.dispatchEvent(new Event("refreshed"));
const itemsOf = (list) => [...(list?.children ?? [])].filter((each) => each.matches("[data-item]"));
const lists = (page) => all(main, "[data-list]").map((list) => [list, page.getElementById(list.id)]);
const successorOf = (item, fresh) => itemsOf(fresh).find((each) => each.dataset.item === item.dataset.item);

function remember(root) {
  for (const part of [root, ...all(root, "[data-part]")]) if (part.matches("[data-part]")) served.set(part, part.outerHTML);
  return root;
}

export const adopt = (element) => remember(document.importNode(element, true));

function inUse(part) {
  const held = part.closest("[aria-busy=true]") || part.matches("[data-held]");
  return held || typedIn(part).length || fieldsOf(part).includes(document.activeElement);
}

// Returns whether any change has to wait.
function mergeParts(page, asked) {
  let held = false;
  for (const part of all(main, "[data-part]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || served.get(part) === fresh.outerHTML || inUse(part)) continue;
    if (!asked && waiting.get(part) === fresh.outerHTML) {
      held = true;
      continue;
    }
    const [replacement, focused] = [adopt(fresh), part.contains(document.activeElement) && document.activeElement];
    const unfolded = new Map(all(part, "details[id]").map((each) => [each.id, each.open]));
    for (const each of all(replacement, "details[id]")) each.open = unfolded.get(each.id) ?? each.open;
    const replace = () => {
      part.replaceWith(replacement);
      redrawn();
    };
    if (asked) replace();
    else if (!ifNothingMoves(replace, () => replacement.replaceWith(part))) {
      waiting.set(part, fresh.outerHTML);
      held = true;
    }
    if (focused) (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
  }
  return held;
}

// An empty list fills without asking, since a click cannot land on the wrong item there.
function fillEmptyLists(page) {
  const empty = lists(page).filter(([list, fresh]) => !itemsOf(list).length && itemsOf(fresh).length);
  const before = empty.map(([list]) => [...list.children]);
  if (!empty.length) return;
  ifNothingMoves(
    () => empty.forEach(([list, fresh]) => list.replaceChildren(...[...fresh.children].map(adopt))),
    () => empty.forEach(([list], index) => list.replaceChildren(...before[index])),
  );
}

function replaceItems(list, fresh) {
  const wanted = [...(fresh?.children ?? [])].map((each) => list.querySelector(`#${CSS.escape(each.id)}:not(.closed)`) ?? adopt(each));
  for (const item of [...list.children].filter((each) => !wanted.includes(each))) {
    const typed = item.matches("[data-card]") ? typedIn(item) : [];
    const successor = wanted.find((each) => each.dataset.item === item.dataset.item);
    if (successor) retype(successor, typed);
    if (successor || !typed.length || "dismissed" in item.dataset) item.remove();
  }
  wanted.forEach((item, index) => list.children[index] === item || list.insertBefore(item, list.children[index] ?? null));
}

function showNews(page, held) {
  let count = 0;
  for (const [list, fresh] of lists(page)) {
    const [shown, offered] = [itemsOf(list), itemsOf(fresh)];
    const [ids, requests] = [new Set(shown.map((each) => each.id)), new Set(shown.map((each) => each.dataset.item))];
    // If the list has further pages, items after the last one shown came from the next page, and are not new.
    const end = "more" in list.dataset ? offered.findLastIndex((each) => ids.has(each.id)) + 1 : offered.length;
    count += offered.slice(0, end).filter((each) => !requests.has(each.dataset.item)).length;
    held ||= offered.some((each) => !ids.has(each.id));
  }
  const clearable = main.querySelector("li.closed");
  news.textContent = count ? `${count} new` : held ? "Show changes" : clearable ? "Clear closed" : "";
  news.classList.toggle("quiet", !count && !held);
  news.hidden = !news.textContent;
}

// `asked` is true if the reader asked for the changes, and so expects things to move.
export function merge(page, asked = false) {
  latest = page;
  if (asked) for (const [list, fresh] of lists(page)) replaceItems(list, fresh);
  else fillEmptyLists(page);
  showNews(page, mergeParts(page, asked));
  for (const item of all(main, "[data-card].closed")) offerNext(item);
  document.title = page.title;
  main.dataset.revision = page.querySelector("main").dataset.revision ?? "";
  redrawn();
}

export function showChanges() {
  merge(latest, true);
  settle();
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

// Gives a closed card the button that leads on from it.
function offerNext(card) {
  const note = card.querySelector(".closed-note > *");
  const button = note.querySelector("button") ?? note.appendChild(make("button", { className: "small" }));
  const successor = latest && successorOf(card, latest.getElementById(card.parentElement.id));
  // After deciding in the inbox, the reader wants the next request, not this one with their vote on it.
  const onward = card.closest(".inbox") && (!successor || "signed" in card.dataset);
  button.textContent = onward ? "Next request" : successor ? "Show it as it is now" : "Dismiss";
  button.onclick = () => {
    if (onward) return card.dispatchEvent(new Event("next", { bubbles: true }));
    card.dataset.dismissed = "";
    if (latest) showChanges();
    else card.remove();
  };
}

// Asks what became of each request that the server no longer lists.
export async function closeMissing(page) {
  const missing = all(main, "[data-gate]:not(.closed, [aria-busy=true])").filter((each) => !page?.getElementById(each.id));
  if (!missing.length) return;
  const query = new URLSearchParams([...new Set(missing.map((each) => each.dataset.gate))].map((gate) => ["of", gate]));
  const response = await fetch(`/dashboard/endings?${query}`, { headers: { "X-Refresh": "any" } });
  const notes = all(await parse(response), "[data-ending]");
  for (const item of missing.filter((each) => each.isConnected && !each.matches(".closed, [aria-busy=true]"))) {
    const note = notes.find((each) => each.dataset.ending === item.dataset.gate);
    if (note) close(item, document.importNode(note, true));
    else if (page && successorOf(item, page.getElementById(item.parentElement.id))) close(item, banner("warn", "This request has changed."));
  }
  redrawn();
}

// Whether the page is still the same user's. If they have only signed in again, its forms get their new token.
export function adoptSession(page) {
  const [mine, theirs] = [document, page].map((each) => each.querySelector("[data-user]")?.dataset);
  if (theirs?.user !== mine.user) return false;
  for (const token of all(document, "input[name=csrf]")) token.value = theirs.csrf;
  return true;
}

// The inbox asks for the request that it has open, whichever is first in line by now.
function address() {
  const url = new URL(location.href);
  const open = main.querySelector(".inbox [data-card]")?.dataset.card;
  if (open) url.searchParams.set("open", open);
  return url;
}

// The row of a run that was erased keeps its place, and nothing else.
function blankRuns(ids) {
  for (const row of all(main, "[data-run]").filter((each) => ids.includes(each.dataset.item))) {
    row.style.height = `${row.getBoundingClientRect().height}px`;
    row.replaceChildren(make("td", { colSpan: row.cells.length, className: "muted", textContent: "This run was erased, or you may no longer see it." }));
    delete row.dataset.run;
  }
}

// Returns the page as it is now, unless that is unknown or unchanged.
export async function refresh() {
  const before = actions;
  const shownRuns = all(main, "[data-run]").map((row) => row.dataset.item).join(" ");
  const response = await fetch(address(), { headers: { "X-Refresh": main.dataset.revision || "any", "X-Shown-Runs": shownRuns } });
  if (response.status === 204) return warn("");
  const page = await parse(response);
  if (before !== actions) return;
  if (response.status >= 500) throw new Error(response.statusText);
  if (!adoptSession(page)) return warn("You are signed out. Sign in again in another tab: what you typed stays here.");
  if (response.status === 404) {
    document.title = page.title;
    return main.replaceChildren(...page.querySelector("main").children);
  }
  blankRuns(response.headers.get("X-Gone-Runs")?.split(" ") ?? []);
  if (!response.ok) return warn("This page can no longer be updated. Reload it to see why.");
  warn("");
  await closeMissing(page);
  if (before !== actions) return;
  merge(page);
  return page;
}

async function keepFresh() {
  const began = performance.now();
  const sending = main.querySelector("[aria-busy=true]");
  if (!document.hidden && !sending) await refresh().catch(() => warn("The server does not answer, so this page may be out of date."));
  // A heavy page asks less often.
  setTimeout(keepFresh, Math.max(main.dataset.refresh * 1000, 4 * (performance.now() - began)));
}

if (main) {
  remember(main);
  news = main.querySelector(".news") ?? main.appendChild(make("button", { className: "news floating", hidden: true }));
  news.addEventListener("click", showChanges);
  main.addEventListener("closed", ({ target }) => target.matches("[data-card]") && offerNext(target));
  setTimeout(keepFresh, main.dataset.refresh * 1000);
}
