// Keeps what somebody may be about to press where it is, so that a click never lands on something else.

const SETTLE_MILLISECONDS = 700;
const TARGETS = "[data-item], form[method=post] :is(button, input, select, textarea)";
let settling;

export const all = (root, selector) => [...root.querySelectorAll(selector)];

// What pressing it does. A button that is drawn again, and does the same, counts as the same button.
function meaning(target) {
  if (!target.form) return target.id;
  const sent = target.matches("button") ? target.value + target.textContent : "";
  return [target.closest("[data-item]")?.id, target.form.getAttribute("action"), target.name, sent].join();
}

function placesInView() {
  const places = new Map();
  for (const target of all(document, `main :is(${TARGETS})`)) {
    const { top, bottom, left, height } = target.getBoundingClientRect();
    const visible = height && bottom > 0 && top < innerHeight && (target.checkVisibility?.() ?? true);
    if (visible) places.set(meaning(target), `${Math.round(top)} ${Math.round(left)}`);
  }
  return places;
}

// Buttons that have only just appeared take no clicks, since nobody can have meant them yet.
export function settle() {
  document.body.classList.add("settling");
  clearTimeout(settling);
  settling = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MILLISECONDS);
}

// Makes a change, and takes it back before it is drawn if a target in view moved or went. Returns whether it stands.
export function ifNothingMoves(change, undo) {
  const before = placesInView();
  change();
  const after = placesInView();
  const still = [...before].every(([target, place]) => after.get(target) === place);
  if (!still) undo();
  else if (after.size > before.size) settle();
  return still;
}
