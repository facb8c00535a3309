// Shows times in the reader's own zone, and tells forms and the server which zone that is.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const relative = new Intl.RelativeTimeFormat("en");
const narrow = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const formats = new Map();

function format(moment, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(undefined, options));
  return formats.get(key).format(moment);
}

function inWords(moment, style) {
  const now = new Date();
  const seconds = (moment - now) / 1000;
  const day = { day: "numeric", month: "short", year: moment.getFullYear() === now.getFullYear() ? undefined : "numeric" };
  if (style === "exact") {
    const today = moment.toDateString() === now.toDateString();
    return format(moment, { ...(today ? {} : day), hour: "numeric", minute: "2-digit", second: "2-digit" });
  }
  if (style === "short" && Math.abs(seconds) > 30 * 86400) return format(moment, day);
  if (style === "full" || Math.abs(seconds) > 30 * 86400) {
    return format(moment, { ...day, weekday: "short", hour: "numeric", minute: "2-digit" });
  }
  // The smaller unit serves up to two of the larger, so that rounding never adds much to the time that is left.
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= 2 * length) ?? UNITS.at(-1);
  if (Math.abs(seconds) < 60) return seconds > 5 ? "in under a minute" : "just now";
  return (style === "short" ? narrow : relative).format(Math.round(seconds / length), unit);
}

function localise() {
  for (const time of document.querySelectorAll("time[data-style]")) {
    const moment = new Date(time.dateTime);
    const text = inWords(moment, time.dataset.style);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= format(moment, { dateStyle: "full", timeStyle: "long" });
    time.closest("[data-deadline]")?.classList.toggle("bad", moment - Date.now() < 3600_000);
  }
}

localise();
setInterval(localise, 15_000);
document.addEventListener("refreshed", localise);

for (const input of document.querySelectorAll("input[name=zone]")) input.value = zone;
for (const label of document.querySelectorAll("[data-zone]")) label.textContent = zone.replaceAll("_", " ");

// The server notes it, for the times in this user's emails.
document.cookie = `orchestrator_zone=${encodeURIComponent(zone)}; path=/dashboard; max-age=31536000; samesite=lax`;
