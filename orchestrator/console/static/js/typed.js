// What somebody has typed in a card, so that it outlives the card's being drawn again.

import { all } from "./layout_shifts.js";

export const fieldsOf = (root) => all(root, "input:not([type=hidden]), textarea, select");

function isTyped(field) {
  if ("typed" in field.dataset) return true;
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((each) => each.defaultSelected));
  return field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

export function typedIn(root) {
  return fieldsOf(root).filter(isTyped).map(({ name, value, checked, files }) => ({ name, value, checked, files, from: root.id }));
}

export function retype(root, typed) {
  for (const { name, value, checked, files, from } of typed) {
    const field = fieldsOf(root).find((each) => each.name === name);
    // A tick that confirmed one request does not confirm a changed one.
    if (!field || ("confirms" in field.dataset && from !== root.id)) continue;
    // Chosen files outlive a redrawn card, but not a page.
    if (field.type === "file" && !(files instanceof FileList)) continue;
    Object.assign(field, { checkbox: { checked }, file: { files } }[field.type] ?? { value });
    field.dataset.typed = "";
    if (field.closest("details")) field.closest("details").open = true;
  }
}
