// Every page works without this script. It keeps pages and their countdowns up to date, and tells
// the server which time zone to show times in.

import { follow, look } from "./live.js";

const URGENT_SECONDS = 30;
const DOUBLE_TAP_MS = 1500;

/** @type {WeakMap<Element, number>} */
const deadlines = new WeakMap();

/**
 * Like 4:05, or 2:04:05.
 * @param {number} seconds
 */
function clockFace(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const parts = hours > 0 ? [hours, minutes, seconds % 60] : [minutes, seconds % 60];
  return parts.map((part, place) => String(part).padStart(place > 0 ? 2 : 1, "0")).join(":");
}

function countDown() {
  for (const timer of document.querySelectorAll(".timer[data-seconds]")) {
    // The server's count, not this device's clock, which may be wrong.
    const seconds = Number(timer.getAttribute("data-seconds"));
    const deadline = deadlines.get(timer) ?? Date.now() + seconds * 1000 + 999;
    deadlines.set(timer, deadline);
    const left = Math.floor((deadline - Date.now()) / 1000);
    timer.firstElementChild?.replaceChildren(clockFace(Math.max(left, 0)));
    timer.classList.toggle("urgent", left <= URGENT_SECONDS);
    if (left < 0) {
      timer.removeAttribute("data-seconds");
      look();
    }
  }
}

countDown();
setInterval(countDown, 250);

const { events } = document.body.dataset;
if (events) {
  follow(events);
}

// Sending a form again would drop the answer to the first.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (performance.now() - sentAt < DOUBLE_TAP_MS) {
    event.preventDefault();
  } else if (!event.defaultPrevented && event.target instanceof HTMLFormElement && event.target.method === "post") {
    sentAt = performance.now();
  }
});

// Once a budget's fields have been changed, its summary is no longer true.
for (const editor of document.querySelectorAll("details.editor")) {
  editor.addEventListener("input", () => {
    editor.parentElement?.querySelector(".suggestion")?.remove();
    editor.addEventListener("toggle", () => editor.setAttribute("open", ""));
  }, { once: true });
}

const timeZone = document.querySelector("input[name=time_zone]");
if (timeZone instanceof HTMLInputElement) {
  timeZone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
