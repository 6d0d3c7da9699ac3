// Keeps a page up to date. The server only says when to look, and the page is then fetched again.

const RETRY_MS = 5000;
/** The server speaks every ten seconds, so a connection that is silent for this long is lost. */
const SILENCE_MS = 25_000;
/** A tap this soon after a button has moved was meant for what was there before. */
const SETTLING_MS = 800;
const TOAST_MS = 4000;
/** A page that is still here this long after it began to leave is staying. */
const LEAVING_MS = 3000;

/** @type {EventSource | undefined} */
let stream;
let leftAt = -Infinity;
let watchdog = 0;
/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();
const isLeaving = () => performance.now() - leftAt < LEAVING_MS;
let isLooking = false;
let isStale = false;

/**
 * Makes `old` like `fresh`, and leaves in place each node that stays, with its focus.
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) {
      old.nodeValue = fresh.nodeValue;
    }
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) {
      continue;
    } else if (value === null) {
      old.removeAttribute(name);
    } else {
      old.setAttribute(name, value);
    }
  }
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((candidate) => key(candidate) === key(child));
    const [kept] = index < 0 ? [] : unused.splice(index, 1);
    if (kept) {
      patch(kept, child);
    }
    return kept ?? child;
  });
  unused.forEach((child) => child.remove());
  // Moving an element would take its focus, so the rest is put around those that stay.
  let next = old.firstChild;
  for (const child of children) {
    while (child.parentNode === old && child instanceof Element && next instanceof Text) {
      next = next.nextSibling;
    }
    if (child === next) {
      next = child.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
}

/**
 * A timer is replaced, so that it starts from the server's new count.
 * @param {Node} node
 */
function key(node) {
  return node instanceof HTMLElement ? [node.tagName, node.id, node.dataset.seconds].join() : node.nodeName;
}

/** @param {string | null | undefined} words */
function announce(words) {
  if (words) {
    document.getElementById("announcer")?.replaceChildren(words);
  }
}

/** @param {Document} page */
const stageOf = (page) => page.querySelector("[data-stage]")?.getAttribute("data-stage");

/** @param {boolean} isOffline */
function setOffline(isOffline) {
  document.getElementById("offline")?.toggleAttribute("hidden", !isOffline);
}

/**
 * Notes each button that `change` moves or adds.
 * @param {() => void} change
 */
function watchingButtons(change) {
  const places = () => [...document.querySelectorAll("main button")].map((it) => /** @type {const} */ ([it, it.getBoundingClientRect().top]));
  const before = new Map(places());
  change();
  for (const [button, top] of places()) {
    if (!(Math.abs(top - (before.get(button) ?? NaN)) < 2)) {
      movedAt.set(button, performance.now());
    }
  }
}

/** @param {Event} event */
function ignoreIfMoved(event) {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (button && performance.now() - (movedAt.get(button) ?? -Infinity) < SETTLING_MS) {
    event.preventDefault();
    announce("The page has just changed, so nothing was done. Check it, and press again.");
    const announcer = document.getElementById("announcer");
    announcer?.setAttribute("class", "problem toast");
    setTimeout(() => announcer?.setAttribute("class", "unseen"), TOAST_MS);
  }
}

/** @param {Document} page */
const visitorOf = (page) => page.getElementById("visitor")?.textContent;

/** @param {Document} fresh */
function show(fresh) {
  const [region, freshRegion] = [document, fresh].map((page) => page.getElementById("live"));
  if (visitorOf(fresh) !== visitorOf(document)) {
    location.reload();
  } else if (region && freshRegion) {
    const news = [...fresh.querySelectorAll("[data-news]")].filter(({ id }) => !document.getElementById(id));
    patch(region, freshRegion);
    announce(news.map((item) => item.getAttribute("data-news")).join(". "));
  } else if (stageOf(fresh) === stageOf(document)) {
    const [count, freshCount] = [document, fresh].map((page) => page.querySelector(".more-waiting"));
    count?.replaceChildren(freshCount?.textContent ?? "");
    return;
  } else if (fresh.querySelector("[value=approve]")) {
    // Deciding may need scripts that this page has not run.
    location.reload();
  } else {
    announce(fresh.querySelector("[role=status]")?.textContent);
    for (const part of ["header", "main"]) {
      document.querySelector(part)?.replaceChildren(...(fresh.querySelector(part)?.childNodes ?? []));
    }
  }
  document.title = fresh.title;
}

/** Fetches the page, and once more if anything changed meanwhile. */
export async function look() {
  isStale = true;
  if (isLooking) {
    return;
  }
  isLooking = true;
  while (isStale && !isLeaving()) {
    isStale = false;
    try {
      const response = await fetch(location.href, { redirect: "manual" });
      const html = await response.text();
      setOffline(response.status >= 500);
      if (isLeaving()) {
        isStale = true;
      } else if (response.type === "opaqueredirect") {
        location.reload();
      } else if (response.ok || response.status === 404) {
        watchingButtons(() => show(new DOMParser().parseFromString(html, "text/html")));
        dispatchEvent(new Event("sayso:looked"));
      }
    } catch {
      // The stream says when to look again.
      setOffline(!isLeaving());
    }
  }
  isLooking = false;
}

/**
 * A hidden page lets go of its stream, as a browser has few connections for one site.
 * @param {string} url
 */
function listen(url) {
  stream?.close();
  clearTimeout(watchdog);
  if (document.hidden) {
    return;
  }
  const own = (stream = new EventSource(url));
  const expectWord = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => {
      setOffline(true);
      listen(url);
    }, SILENCE_MS);
  };
  expectWord();
  for (const name of ["changed", "tick"]) {
    own.addEventListener(name, () => {
      expectWord();
      look();
    });
  }
  own.addEventListener("error", () => {
    own.close();
    look();
    setTimeout(() => stream === own && listen(url), RETRY_MS);
  });
}

/** @param {string} url */
export function follow(url) {
  // A reload must not cut across a decision that is on its way.
  for (const event of ["formdata", "beforeunload"]) {
    addEventListener(event, () => {
      leftAt = performance.now();
      // Leaving can close the stream, also if it is then cancelled.
      setTimeout(() => listen(url), LEAVING_MS + 100);
    });
  }
  addEventListener("pageshow", () => (leftAt = -Infinity));
  addEventListener("click", ignoreIfMoved, { capture: true });
  addEventListener("offline", () => setOffline(true));
  addEventListener("online", () => listen(url));
  addEventListener("visibilitychange", () => listen(url));
  listen(url);
}
