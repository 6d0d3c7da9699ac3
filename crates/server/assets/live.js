// Keeps a page up to date. The server only says when to look, and the page is then fetched again.

const RETRY_MS = 5000;

/** @type {EventSource | undefined} */
let stream;
let isLeaving = false;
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

/** @param {Document} fresh */
function show(fresh) {
  const [region, freshRegion] = [document, fresh].map((page) => page.getElementById("live"));
  if (region && freshRegion) {
    const news = [...fresh.querySelectorAll("[data-news]")].filter(({ id }) => !document.getElementById(id));
    patch(region, freshRegion);
    announce(news.map((item) => item.getAttribute("data-news")).join(". "));
  } else if (stageOf(fresh) === stageOf(document)) {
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
  while (isStale && !isLeaving) {
    isStale = false;
    try {
      const response = await fetch(location.href, { redirect: "manual" });
      const html = await response.text();
      if (isLeaving) {
        break;
      } else if (response.type === "opaqueredirect") {
        location.reload();
      } else if (response.ok || response.status === 404) {
        show(new DOMParser().parseFromString(html, "text/html"));
      }
    } catch {
      // Offline. The stream says when to look again.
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
  if (document.hidden) {
    return;
  }
  const own = (stream = new EventSource(url));
  own.addEventListener("changed", look);
  own.addEventListener("tick", look);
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
    addEventListener(event, () => (isLeaving = true));
  }
  addEventListener("pageshow", () => (isLeaving = false));
  addEventListener("visibilitychange", () => listen(url));
  listen(url);
}
