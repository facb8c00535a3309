// Zooms the graph, and keeps what matters most in view until the reader scrolls it themselves.

import { main, overtake, refresh, showChanges } from "./live.js";

const SMALLEST_FIT = 0.7;
const panel = document.querySelector("[data-graph]");

if (panel) {
  const canvas = panel.querySelector(".canvas");
  const picture = () => canvas.querySelector("svg");
  const naturalWidth = picture().viewBox.baseVal.width;
  let scale = Math.max(SMALLEST_FIT, Math.min(1, (canvas.clientWidth - 1) / naturalWidth));
  let following = true;

  const resize = () => picture().setAttribute("width", Math.floor(naturalWidth * scale));

  const follow = () => {
    const wanted = ["chosen", "failed", "rejected", "timed_out", "running", "waiting", "queued"];
    const node = wanted.map((name) => canvas.querySelector(`.node.${name}`)).find(Boolean) ?? canvas.querySelector(".node");
    const [inner, outer] = [node.getBoundingClientRect(), canvas.getBoundingClientRect()];
    const offset = (start, size) => inner[start] + inner[size] / 2 - outer[start] - outer[size] / 2;
    canvas.scrollBy(offset("left", "width"), offset("top", "height"));
  };

  panel.querySelector(".zoom").hidden = false;
  panel.querySelector(".zoom").addEventListener("click", ({ target }) => {
    const wanted = target.dataset.zoom === "fit" ? Math.min(1, (canvas.clientWidth - 1) / naturalWidth) : scale * (target.dataset.zoom ?? 1);
    const factor = Math.min(2, Math.max(0.1, wanted)) / scale;
    const [x, y] = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2];
    scale *= factor;
    resize();
    canvas.scrollTo(x * factor - canvas.clientWidth / 2, y * factor - canvas.clientHeight / 2);
  });
  for (const kind of ["wheel", "pointerdown", "keydown"]) {
    canvas.addEventListener(kind, () => (following = false), { passive: true });
  }
  // A node's steps are fetched in place, so that the graph keeps its zoom and its position.
  canvas.addEventListener("click", async (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(null, "", link.getAttribute("href"));
    overtake();
    main.dataset.revision = "";
    if (!(await refresh().catch(() => null))) return location.reload();
    showChanges();
    const step = [...document.querySelectorAll("#steps .step")].at(-1);
    if (step) step.open = true;
    (step ?? document.getElementById("steps")).scrollIntoView({ block: "nearest" });
  });
  // While the picture is drawn again it has its natural size for a moment, which may move it.
  let position = [0, 0];
  canvas.addEventListener("scroll", () => (position = [canvas.scrollLeft, canvas.scrollTop]), { passive: true });
  document.addEventListener("refreshed", () => {
    if (picture().getAttribute("width") !== `${Math.floor(naturalWidth * scale)}`) {
      resize();
      canvas.scrollTo(...position);
    }
    if (following) follow();
  });
  resize();
  follow();
}
