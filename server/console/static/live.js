// @ts-check
// Polls the page and patches only the DOM nodes that differ, which preserves the focus and the scroll position.

import { find, request } from "./request.js";

const main = find(document, "main", HTMLElement);
let timer = 0;
let controller = new AbortController();

/**
 * Rows with different keys are never patched into each other, so that a button never changes its target.
 * @param {Node} node
 */
function getNodeKey(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? ""}` : node.nodeName;
}

/**
 * @param {Element} current
 * @param {Element} target
 */
function patchElement(current, target) {
  if (current.matches("[data-preserve], [data-filter]") && target.matches("[data-preserve], [data-filter]")) return;
  for (const name of current.getAttributeNames()) {
    if (!target.hasAttribute(name) && name !== "aria-busy") current.removeAttribute(name);
  }
  for (const { name, value } of target.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
  let next = current.firstChild;
  for (const child of [...target.childNodes]) {
    let match = next;
    while (match && getNodeKey(match) !== getNodeKey(child)) match = child instanceof Element ? match.nextSibling : null;
    if (!match) {
      current.insertBefore(child, next);
      continue;
    }
    while (match.previousSibling && next !== match) {
      const obsolete = next;
      next = next?.nextSibling ?? null;
      obsolete?.remove();
    }
    if (match instanceof Element && child instanceof Element) patchElement(match, child);
    else if (match.nodeValue !== child.nodeValue) match.nodeValue = child.nodeValue;
    next = match.nextSibling;
  }
  while (next) {
    const obsolete = next;
    next = next.nextSibling;
    obsolete.remove();
  }
}

/** Fetches and patches the page immediately. */
export async function refresh() {
  clearTimeout(timer);
  controller.abort();
  const { signal } = (controller = new AbortController());
  const offline = find(document, "#offline", HTMLElement);
  try {
    const text = await (await request(location.href, { signal })).text();
    patchElement(main, find(new DOMParser().parseFromString(text, "text/html"), "main", HTMLElement));
    offline.hidden = true;
  } catch {
    if (signal.aborted) return;
    offline.hidden = false;
  }
  schedulePoll();
}

function schedulePoll() {
  const interval = Number(main.dataset.poll);
  if (interval > 0 && !document.hidden) timer = setTimeout(refresh, interval);
}

/** Polls at the page's data-poll interval while the page is visible. */
export function startPolling() {
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && Number(main.dataset.poll) > 0) void refresh();
  });
  schedulePoll();
}
