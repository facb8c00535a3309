// Sends a card's forms in place, so that the page, and whatever else was typed in it, stays as it is.

import { adopt, closeMissing, main, overtake, parse, redrawn, refresh } from "./live.js";
import { banner, close, make, status, toast } from "./notes.js";
import { all, settle } from "./layout_shifts.js";
import { retype, typedIn } from "./typed.js";

const DECISION = ".card-actions > [data-part]";

function tell(card, message) {
  card.querySelector(".card-actions > .banner")?.remove();
  card.querySelector(".card-actions").prepend(message);
  message.focus({ preventScroll: true });
  message.scrollIntoView({ block: "nearest" });
}

function redraw(card, fresh) {
  const [drawn, typed] = [adopt(fresh), typedIn(card)];
  card.replaceWith(drawn);
  retype(drawn, typed);
  settle();
  return drawn;
}

// The card stays, so that a second click cannot reach whatever would have come next.
function showDecided(card, said) {
  for (const field of all(card, "[name]:not([type=hidden], button)")) {
    Object.assign(field, { defaultValue: field.value, defaultChecked: field.checked });
    delete field.dataset.typed;
  }
  card.dataset.signed = "";
  close(card, status("good", said));
  card.querySelector(".closed-note button").focus({ preventScroll: true });
  settle();
}

function showRemark(card, form, said, page) {
  form.reset();
  for (const field of all(form, "[data-typed]")) delete field.dataset.typed;
  toast(said);
  const fresh = page.getElementById(card.id);
  (fresh ? redraw(card, fresh) : card).focus({ preventScroll: true });
}

function showUndecided(card, response, page) {
  const fresh = page.querySelector("[data-card]");
  const refusal = page.querySelector(".banner[role=alert]");
  if (fresh && (fresh.id !== card.id || !refusal)) card = redraw(card, fresh);
  card.querySelector(DECISION).dataset.held = "";
  const preview = !refusal && fresh && card.querySelector(".preview");
  if (preview) {
    preview.focus({ preventScroll: true });
    // Its margin brings its button into view too.
    return preview.scrollIntoView({ block: "nearest" });
  }
  if (response.status === 401) {
    refusal.textContent = "Your session has ended, so nothing was sent. What you typed is still here. ";
    refusal.append(make("a", { href: "/dashboard/sign-in", target: "_blank", textContent: "Sign in in a new tab" }), ", then try again.");
  }
  tell(card, refusal ?? banner("bad", "The server refused this without saying why. Try again: a decision never counts twice."));
  settle();
}

async function send(event) {
  const [form, card] = [event.target, event.target.closest("[data-card]")];
  if (!card) return;
  event.preventDefault();
  if (card.ariaBusy === "true") return;
  card.ariaBusy = "true";
  overtake();
  try {
    const fields = new FormData(form, event.submitter);
    const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
    const response = await fetch(form.action, { method: "POST", body });
    const page = await parse(response);
    const said = page.querySelector("#notices")?.textContent;
    card.ariaBusy = null;
    if (!response.redirected) showUndecided(card, response, page);
    else if (form.closest(DECISION)) showDecided(card, said);
    else showRemark(card, form, said, page);
    if (response.status === 404) await closeMissing(null);
  } catch {
    card.ariaBusy = null;
    tell(card, banner("bad", "The server did not answer. Try again: a decision never counts twice."));
  }
  overtake();
  redrawn();
  // If this fails, the next regular refresh says so.
  refresh().catch(() => {});
}

main?.addEventListener("submit", send);
