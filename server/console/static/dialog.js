// @ts-check
// Dialogs: conditional fields and the SQL preview.

import { encode, find, getErrorMessage, request } from "./request.js";

/**
 * Shows each label whose data-when, a list of name=value, has a pair that matches the form.
 * @param {HTMLFormElement} form
 */
function showFields(form) {
  const selected = [...new FormData(form)].map(([key, value]) => `${key}=${value}`);
  for (const label of form.querySelectorAll("label[data-when]")) {
    const visible = (label.getAttribute("data-when") ?? "").split(" ").some((pair) => selected.includes(pair));
    label.toggleAttribute("hidden", !visible);
    label.querySelector("input, select")?.toggleAttribute("disabled", !visible);
  }
}

/**
 * Fetches the statement from the server. The form submits the statement's text, and not the fields.
 * @param {HTMLFormElement} form
 * @param {AbortSignal} signal
 */
async function updatePreview(form, signal) {
  const statement = find(form, "[name=sql]", HTMLTextAreaElement);
  const problem = find(form, "[data-problem]", HTMLElement);
  const fields = new FormData(form);
  fields.delete("sql");
  statement.ariaBusy = "true";
  try {
    statement.value = await (await request(`${form.dataset.preview}?${encode(fields)}`, { signal })).text();
    problem.hidden = true;
  } catch (error) {
    if (signal.aborted) return;
    statement.value = "";
    problem.textContent = getErrorMessage(error);
    problem.hidden = false;
  }
  statement.ariaBusy = null;
}

/**
 * Reports whether a form may be submitted: not while its statement is outdated or empty.
 * @param {HTMLFormElement} form
 */
export function isReady(form) {
  const statement = form.querySelector("[name=sql]");
  return !(statement instanceof HTMLTextAreaElement) || (!statement.ariaBusy && statement.value !== "");
}

/** @param {HTMLFormElement} form */
export function initializeDialog(form) {
  let controller = new AbortController();
  showFields(form);
  form.addEventListener("input", () => {
    showFields(form);
    if (!form.dataset.preview) return;
    controller.abort();
    controller = new AbortController();
    void updatePreview(form, controller.signal);
  });
}
