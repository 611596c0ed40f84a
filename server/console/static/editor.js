// @ts-check
// The SQL editor.

import { find, getErrorMessage, request } from "./request.js";

const draftKey = "larder sql";

/** @param {HTMLFormElement} form */
export function startEditor(form) {
  const text = find(form, "textarea", HTMLTextAreaElement);
  const stop = find(form, "#stop", HTMLButtonElement);
  const result = find(document, "#result", HTMLElement);
  // Drafts are stored per user, since another user may sign in to the same tab.
  const key = `${draftKey} ${find(document, ".user-menu b", HTMLElement).textContent}`;
  let running = new AbortController();

  async function run() {
    running.abort();
    const controller = (running = new AbortController());
    const fields = new FormData(form);
    fields.set("sql", text.value.slice(text.selectionStart, text.selectionEnd).trim() || text.value);
    sessionStorage.setItem(key, text.value);
    result.ariaBusy = "true";
    stop.hidden = false;
    try {
      result.innerHTML = await (await request(form.action, { fields, signal: controller.signal })).text();
    } catch (error) {
      if (controller !== running) return;
      const notice = document.createElement("p");
      notice.className = controller.signal.aborted ? "notice" : "notice bad lines";
      notice.textContent = controller.signal.aborted ? "Stopped." : getErrorMessage(error);
      result.replaceChildren(notice);
    }
    if (document.activeElement === stop) text.focus();
    result.ariaBusy = null;
    stop.hidden = true;
  }

  text.value ||= sessionStorage.getItem(key) ?? "";
  text.addEventListener("change", () => sessionStorage.setItem(key, text.value));
  stop.addEventListener("click", () => running.abort());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void run();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.dataset.query) return;
    // The new query is appended to the existing text and selected, so that only it runs.
    const prefix = text.value.trim() ? `${text.value.trimEnd()}\n\n` : "";
    text.value = prefix + target.dataset.query;
    text.focus();
    text.setSelectionRange(prefix.length, text.value.length);
  });
}
