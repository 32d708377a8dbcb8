// Keeps the page current, or says that it is not. Everything works without this script.
const live = document.getElementById("live");
const stale = document.getElementById("stale");

const REFRESH_MS = 2000;
const OVERDUE_MS = 5000;
const GIVE_UP_MS = 30000;
// A click this soon after the buttons moved was aimed at what was there before.
const REACTION_MS = 700;

let shown = live.innerHTML;
let currentAt = new Date();
let buttonsMovedAt = -Infinity;
let refusedAt = -Infinity;
let isLeaving = false;

const all = (selector) => [...live.querySelectorAll(selector)];
// A form's action names the change and the job, so it identifies a button across refreshes.
const identity = (element) => element.id || element.getAttribute("href") || element.form?.getAttribute("action");
const buttons = () => all("button").map(identity).join();

function warn(reason) {
  const text = `${reason} This page is as of ${currentAt.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = false;
}

function reasonToHold() {
  if (!getSelection().isCollapsed) return "Updates are paused while text is selected.";
  if (live.querySelector("a:active, button:active, summary:active")) return "Updates are paused during a click.";
  if (matchMedia("(hover: hover)").matches && live.querySelector("td form:hover"))
    return "Updates are paused while you point at a button.";
}

function replaceWith(fresh) {
  const focused = live.contains(document.activeElement) && identity(document.activeElement);
  const focusable = () => all("a, button, summary").filter((element) => identity(element) === focused);
  const position = focusable().indexOf(document.activeElement);
  const opened = new Map(all("summary").map((summary) => [summary.id, summary.parentElement.open]));
  const scrolled = all(".scrolls").map((box) => box.scrollLeft);
  const before = buttons();

  shown = fresh.innerHTML;
  live.replaceChildren(...fresh.childNodes);

  for (const summary of all("summary")) summary.parentElement.open = opened.get(summary.id) ?? summary.parentElement.open;
  all(".scrolls").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  if (focused) (focusable()[position] ?? live).focus({ preventScroll: true });
  if (buttons() !== before) buttonsMovedAt = performance.now();
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { "X-Alkstore-Refresh": "1" },
    signal: AbortSignal.timeout(GIVE_UP_MS),
  });
  if (response.status >= 500) return warn("Not updating: the database is not answering. Still trying.");
  if (live.dataset.status >= 500) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (!fresh) return warn(`Not updating: the server answered ${response.status}.`);
  if (fresh.innerHTML !== shown) {
    const reason = reasonToHold();
    if (reason) return warn(reason);
    replaceWith(fresh);
  }
  currentAt = new Date();
  if (performance.now() - refusedAt > OVERDUE_MS) stale.hidden = true;
}

async function keepCurrent() {
  if (document.hidden) {
    warn("Updating.");
    return document.addEventListener("visibilitychange", keepCurrent, { once: true });
  }
  const began = performance.now();
  const notAnswering = () => warn("Not updating: the server is not answering. Still trying.");
  const overdue = setTimeout(notAnswering, OVERDUE_MS);
  if (!isLeaving) await refresh().catch(notAnswering);
  clearTimeout(overdue);
  // A slow database is asked less often, but an outage is not, so that its end shows soon.
  const pause = stale.hidden ? Math.min(15000, 10 * (performance.now() - began)) : 0;
  setTimeout(keepCurrent, Math.max(REFRESH_MS, pause));
}

if ("refresh" in live.dataset) setTimeout(keepCurrent, REFRESH_MS);

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (performance.now() - buttonsMovedAt < REACTION_MS) {
    event.preventDefault();
    refusedAt = performance.now();
    return warn("Nothing was done, because the page changed just as you clicked. Check it, and try again.");
  }
  if (isLeaving || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  // The second click of a double click is dropped. The timer covers a request that the user stops.
  isLeaving = true;
  setTimeout(() => (isLeaving = false), OVERDUE_MS);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  document.querySelector("[type=search]").select();
});
