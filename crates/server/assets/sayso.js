// Every page works without this script. It only keeps the countdown moving and tells the server
// which time zone to show times in.

const URGENT_SECONDS = 30;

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
    const seconds = String(left % 60).padStart(2, "0");
    timer.firstElementChild?.replaceChildren(`${Math.floor(left / 60)}:${seconds}`);
    timer.classList.toggle("urgent", left <= URGENT_SECONDS);
  }, 250);
}

const timer = document.querySelector(".timer");
if (timer instanceof HTMLElement) {
  countDown(timer);
}

const timeZone = document.querySelector("input[name=time_zone]");
if (timeZone instanceof HTMLInputElement) {
  timeZone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
