// @ts-check
// HTTP requests, and typed lookup of required elements.

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(parent, selector, type) {
  const found = parent.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${selector}.`);
}

/** @param {FormData} fields */
export function encode(fields) {
  return new URLSearchParams([...fields].map(([key, value]) => [key, String(value)]));
}

/**
 * Sends a GET request to address, or a POST if fields is set. An error response is thrown with the server's message.
 * @param {string} address
 * @param {{fields?: FormData, signal?: AbortSignal}} [options]
 */
export async function request(address, { fields, signal } = {}) {
  const response = await fetch(address, { method: fields ? "POST" : "GET", body: fields && encode(fields), headers: { "Larder-Script": "1" }, signal });
  // On a reload, the server redirects to the sign-in page and then back.
  if (response.status === 401) location.reload();
  const isPage = response.headers.get("Content-Type")?.startsWith("text/html") && response.status === 404;
  if (!response.ok && !isPage) throw new Error((await response.text()).trim());
  return response;
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  if (error instanceof TypeError) return "The server is not responding.";
  return error instanceof Error ? error.message : String(error);
}
