// Focus, menus and suggestions.

// In a field of several names, the suggestions complete the last one.
document.addEventListener("input", ({ target }) => {
  if (!target.list?.matches("[data-several]")) return;
  const before = target.value.match(/^.*,\s*/)?.[0] ?? "";
  for (const option of target.list.options) option.value = before + (option.dataset.name ??= option.value);
});

document.querySelector("[role=alert][tabindex]")?.focus();

const menu = document.querySelector(".menu");
document.addEventListener("click", (event) => {
  if (menu && !menu.contains(event.target)) menu.open = false;
});
document.addEventListener("keydown", (event) => {
  const open = event.key === "Escape" && event.target.closest(".menu[open], .drawer[open]");
  if (!open) return;
  open.open = false;
  open.querySelector("summary").focus();
});
