// Keeps the page current. Everything works without it.
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let shown = main.innerHTML;

const isInUse = () =>
  document.hidden || !getSelection().isCollapsed || main.querySelector(":focus-visible, :active, details[open]");

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.innerHTML === shown || isInUse()) return;
  const scrolled = [...main.querySelectorAll(".scrolls")].map((box) => box.scrollLeft);
  shown = fresh.innerHTML;
  main.replaceChildren(...fresh.childNodes);
  main.querySelectorAll(".scrolls").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
}

async function keepCurrent() {
  const began = performance.now();
  if (!isInUse()) stale.hidden = await refresh().then(() => true, () => false);
  // A slow database is asked less often.
  setTimeout(keepCurrent, Math.min(30000, Math.max(2000, 10 * (performance.now() - began))));
}

if (!main.querySelector("[role=alert]")) setTimeout(keepCurrent, 2000);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
