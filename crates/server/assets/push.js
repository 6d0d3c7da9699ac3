// "Notifications on this device": turns Web Push on and off, and follows a change of the server's key.

/** @typedef {{key: string | null, key_id: string, devices: string[]}} Offer */

const ROOT = new URL("../", import.meta.url);
const section = /** @type {HTMLElement} */ (document.getElementById("push"));

/** @param {string} name */
const part = (name) => /** @type {HTMLElement} */ (section.querySelector(`[data-push=${name}]`));

/** @param {ArrayBuffer | null} bytes */
function base64url(bytes) {
  const text = btoa(String.fromCharCode(...new Uint8Array(bytes ?? new ArrayBuffer(0))));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/**
 * @param {string} path
 * @param {Record<string, string>} fields
 */
async function post(path, fields) {
  const body = new URLSearchParams({ ...fields, csrf: section.dataset.csrf ?? "" });
  const response = await fetch(new URL(path, ROOT), { method: "POST", body });
  if (!response.ok) {
    throw new Error((await response.json()).error_description);
  }
}

/** @param {PushSubscription} subscription */
async function idOf({ endpoint }) {
  return base64url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(endpoint)));
}

const isSupported = () => "serviceWorker" in navigator && "PushManager" in window;

async function subscription() {
  const registration = isSupported() ? await navigator.serviceWorker.getRegistration(ROOT) : null;
  return (await registration?.pushManager.getSubscription()) ?? null;
}

/** Not `serviceWorker.ready`, which never settles on a page just outside the scope. */
async function activeRegistration() {
  const registration = await navigator.serviceWorker.register(new URL("worker.js", ROOT));
  const worker = registration.active ?? registration.installing ?? registration.waiting;
  while (worker && !["activated", "redundant"].includes(worker.state)) {
    await new Promise((changed) => worker.addEventListener("statechange", changed, { once: true }));
  }
  return registration;
}

async function turnOff() {
  const current = await subscription();
  if (current) {
    await post("devices/remove", { id: await idOf(current) });
    await current.unsubscribe();
  }
}

/** @param {Offer} offer */
async function turnOn({ key, key_id }) {
  if (Notification.permission !== "granted" && (await Notification.requestPermission()) !== "granted") {
    throw new Error("allow notifications for this site in your browser's settings");
  }
  await turnOff();
  const { pushManager } = await activeRegistration();
  const made = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  const [p256dh, auth] = [base64url(made.getKey("p256dh")), base64url(made.getKey("auth"))];
  await post("devices", { endpoint: made.endpoint, p256dh, auth, key_id });
}

/** Shows how things stand. Gives the offer if this device subscribed with an older key. */
async function show() {
  /** @type {Offer} */
  const offer = await (await fetch(new URL("devices", ROOT))).json();
  const current = await subscription();
  const isOn = current !== null && Notification.permission === "granted" && offer.devices.includes(await idOf(current));
  const others = offer.devices.length - Number(isOn);
  const here = isSupported()
    ? `Notifications are ${isOn ? "on" : "off"} here${current && !isOn ? " for you" : ""}.`
    : "This browser cannot show notifications. On an iPhone, first add this page to the Home Screen.";
  const elsewhere = ` They are on for ${others} other ${others === 1 ? "device" : "devices"}.`;
  part("state").textContent = here + (others > 0 ? elsewhere : "");
  part("on").hidden = isOn || !isSupported();
  part("off").hidden = !isOn;
  part("all").hidden = others === 0;
  part("on").onclick = () => attempt(() => turnOn(offer));
  section.hidden = offer.key === null;
  const isStale = isOn && base64url(current.options.applicationServerKey) !== offer.key;
  return isStale ? offer : null;
}

/** @param {() => Promise<void>} change */
async function attempt(change) {
  part("problem").hidden = true;
  try {
    await change();
  } catch (error) {
    const isUnreachable = error instanceof TypeError || error instanceof SyntaxError;
    const words = error instanceof Error ? error.message : String(error);
    const cause = isUnreachable ? "Sayso cannot be reached. Check your connection, and try again." : words;
    part("problem").textContent = `That did not work: ${cause}`;
    part("problem").hidden = false;
  }
  await refresh();
}

/** Offline, it stays as it was. */
const refresh = () => show().catch(() => null);

part("off").onclick = () => attempt(turnOff);
part("all").onclick = () => attempt(() => post("devices/remove", { id: "all" }));

// They can be turned off on another device, or taken over by another person on this one.
addEventListener("sayso:looked", refresh);

const renewal = await refresh();
if (renewal) {
  await attempt(() => turnOn(renewal));
}

export {};
