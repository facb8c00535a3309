// What the script tells the reader. A toast or a note lies over the page, so showing one moves nothing.

import { all } from "./layout_shifts.js";
import { fieldsOf } from "./typed.js";

const TOAST_MILLISECONDS = 6000;

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const banner = (kind, text) => make("p", { className: `banner ${kind}`, textContent: text, tabIndex: -1 });

// Only the latest thing that the reader did is the page's status.
export function status(kind, text) {
  document.querySelector("#notices .toast[role=status]")?.remove();
  for (const earlier of all(document, "[role=status]")) earlier.role = null;
  return Object.assign(banner(kind, text), { role: "status" });
}

export function toast(text) {
  const shown = status("good toast", text);
  document.getElementById("notices").append(shown);
  setTimeout(() => shown.remove(), TOAST_MILLISECONDS);
}

// Stays until it is called again with no text.
export function warn(text) {
  const shown = document.getElementById("out-of-date");
  if (shown?.textContent === text) return;
  shown?.remove();
  if (text) document.getElementById("notices").append(Object.assign(banner("warn toast", text), { id: "out-of-date" }));
}

// Marks a card or a row as one that can no longer be decided. It keeps its place, its size and what was typed.
export function close(item, note) {
  const hadFocus = item.contains(document.activeElement) && document.activeElement.matches("button, [type=checkbox]");
  if ("gone" in note.dataset) {
    // It was erased, or is now hidden from the reader, so nothing of it may stay on the screen.
    item.style.height = `${item.getBoundingClientRect().height}px`;
    item.replaceChildren();
    item.removeAttribute("aria-labelledby");
  }
  item.classList.add("closed");
  for (const button of all(item, "form button")) button.disabled = true;
  for (const field of fieldsOf(item)) field[field.matches("select, [type=checkbox]") ? "disabled" : "readOnly"] = true;
  const holder = make("div", { className: "closed-note" });
  holder.append(note);
  item.querySelector(".closed-note")?.remove();
  item.append(holder);
  item.dispatchEvent(new Event("closed", { bubbles: true }));
  if (hadFocus) (note.querySelector("button") ?? item.querySelector("a") ?? item).focus({ preventScroll: true });
}
