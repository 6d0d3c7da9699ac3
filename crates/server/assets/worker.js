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
  const [url, home] = [String(event.notification.data), worker.registration.scope];
  event.notification.close();
  event.waitUntil(worker.clients.openWindow(url.startsWith(home) ? url : home));
});
