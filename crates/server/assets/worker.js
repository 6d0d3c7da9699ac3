// Shows a push message, and opens its page when it is tapped. It handles no request of any page.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

worker.addEventListener("install", () => worker.skipWaiting());

worker.addEventListener("push", (event) => {
  /** @type {{title: string, body: string, url: string}} */
  const { title, body, url } = event.data?.json() ?? {};
  // With the same tag, a message that is sent twice is shown once.
  event.waitUntil(worker.registration.showNotification(title, { body, tag: url, data: url }));
});

worker.addEventListener("notificationclick", (event) => {
  const home = worker.registration.scope;
  // The link names the public address, and this browser may know Sayso by the issuer's.
  const { pathname, search } = new URL(String(event.notification.data), home);
  const url = new URL(home).origin + pathname + search;
  event.notification.close();
  event.waitUntil(worker.clients.openWindow(url.startsWith(home) ? url : home));
});
