// Every page works without this script. It only keeps the countdown moving and tells the server
// which time zone to show times in.

const URGENT_SECONDS = 30;

/**
 * Like 4:05, or 2:04:05.
 * @param {number} seconds
 */
function clockFace(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const parts = hours > 0 ? [hours, minutes, seconds % 60] : [minutes, seconds % 60];
  return parts.map((part, place) => String(part).padStart(place > 0 ? 2 : 1, "0")).join(":");
}

/** @param {HTMLElement} timer */
function countDown(timer) {
  // The server's count, not this device's clock, which may be wrong.
  const deadline = Date.now() + (Number(timer.dataset.seconds) + 1) * 1000;
  const ticking = setInterval(() => {
    const left = Math.floor((deadline - Date.now()) / 1000);
    if (left < 0) {
      clearInterval(ticking);
      location.replace(location.pathname);
      return;
    }
    timer.firstElementChild?.replaceChildren(clockFace(left));
    timer.classList.toggle("urgent", left <= URGENT_SECONDS);
  }, 250);
}

document.querySelectorAll(".timer").forEach((timer) => {
  if (timer instanceof HTMLElement) {
    countDown(timer);
  }
});

const timeZone = document.querySelector("input[name=time_zone]");
if (timeZone instanceof HTMLInputElement) {
  timeZone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
