// Brings back what was typed in a form that could not be sent because the session had ended. Cards do this themselves.

import { toast } from "./notes.js";
import { retype, typedIn } from "./typed.js";

const KEY = "unsent-form";
const user = document.querySelector("[data-user]")?.dataset.user;
const forms = [...document.querySelectorAll("main form[method=post]")].filter((form) => !form.closest("[data-card]"));
const kept = JSON.parse(sessionStorage.getItem(KEY));

// Several forms of a page may share an address, and have fields of the same name.
const nameOf = (form) => [form.getAttribute("action"), form.querySelector("button[name]")?.value].join();

if (kept && (!user || document.querySelector("[data-unsent]"))) {
  sessionStorage.setItem(KEY, JSON.stringify({ ...kept, refused: true }));
} else if (kept) {
  const form = kept.refused && kept.user === user && forms.find((each) => nameOf(each) === kept.form);
  if (form && kept.typed.length) {
    retype(form, kept.typed);
    if (form.closest("details")) form.closest("details").open = true;
    toast("What you typed is back in its form. It has not been sent yet.");
  }
  if (form || !kept.refused || kept.user !== user) sessionStorage.removeItem(KEY);
}

document.querySelector("main").addEventListener("submit", ({ target: form }) => {
  if (!user || form.method !== "post" || form.closest("[data-card]")) return;
  sessionStorage.setItem(KEY, JSON.stringify({ user, form: nameOf(form), typed: typedIn(form) }));
});
