// @ts-check
// Client-side behaviour of the pages. The server renders all HTML; this module submits forms and displays the responses.

import { find, request, getErrorMessage } from "./request.js";
import { startPolling, refresh } from "./live.js";
import { initializeDialog, isReady } from "./dialog.js";
import { startEditor } from "./editor.js";

const dialog = find(document, "#dialog", HTMLDialogElement);
let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} [failed]
 */
function showToast(text, failed = false) {
  const element = find(document, "#toast", HTMLElement);
  element.textContent = text;
  element.className = failed ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), failed ? 12000 : 3000);
}

/** @param {HTMLElement} opener */
async function openDialog(opener) {
  opener.ariaBusy = "true";
  try {
    dialog.innerHTML = await (await request(opener.dataset.dialog ?? "")).text();
    initializeDialog(find(dialog, "form", HTMLFormElement));
    dialog.showModal();
  } catch (error) {
    showToast(getErrorMessage(error), true);
  }
  opener.ariaBusy = null;
}

/**
 * Submits a form, and then either navigates to the job that it started or updates the current page.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function submitAction(form, submitter) {
  if (form.ariaBusy || !isReady(form)) return;
  const successMessage = form.dataset.successMessage;
  form.ariaBusy = "true";
  try {
    const response = await request(form.getAttribute("action") ?? "", { fields: new FormData(form, submitter) });
    if (successMessage === undefined) {
      location.assign(response.headers.get("Larder-Next") ?? "");
    } else {
      dialog.close();
      showToast(successMessage);
      await refresh();
    }
  } catch (error) {
    const line = form.querySelector("[data-problem]");
    if (line instanceof HTMLElement) {
      line.textContent = getErrorMessage(error);
      line.hidden = false;
      line.scrollIntoView({ block: "nearest" });
    } else {
      showToast(getErrorMessage(error), true);
    }
  }
  form.ariaBusy = null;
}

/**
 * Stores a filter's fields in the URL, so that the view can be linked to.
 * @param {HTMLFormElement} form
 */
function applyFilter(form) {
  const fields = [...new FormData(form)].filter(([, value]) => value !== "").map(([key, value]) => [key, String(value)]);
  const address = new URL(location.href);
  address.search = new URLSearchParams(fields).toString();
  history.replaceState(null, "", address);
  void refresh();
}

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  // Selecting the system's theme deletes the cookie, so that the page follows the system again.
  const seconds = root.dataset.theme === preferred ? 0 : 365 * 24 * 3600;
  document.cookie = `larder_theme=${root.dataset.theme}; path=/console/; max-age=${seconds}; samesite=lax`;
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const opener = target.closest("[data-dialog]");
  if (opener instanceof HTMLElement) void openDialog(opener);
  if (target.closest("[data-close]")) dialog.close();
  if (target.closest("#theme")) switchTheme();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.matches("[data-action], [data-filter]")) return;
  event.preventDefault();
  if (form.matches("[data-filter]")) applyFilter(form);
  else void submitAction(form, event.submitter);
});

let typingTimer = 0;
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("[data-filter]");
  if (!(form instanceof HTMLFormElement)) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => applyFilter(form), 120);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key === "/" && !typing && search instanceof HTMLInputElement) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

// On a narrow screen, the selected node of a graph may be outside the viewport.
document.querySelector(".node[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

const editor = document.querySelector("#query");
if (editor instanceof HTMLFormElement) startEditor(editor);
startPolling();
