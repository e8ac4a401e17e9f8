"use strict";

for (const button of document.querySelectorAll("[data-add-row]")) {
  button.addEventListener("click", () => {
    const prefix = button.dataset.addRow;
    const total = document.getElementById(`id_${prefix}-TOTAL_FORMS`);
    const blank = document.getElementById(`${prefix}-blank`).innerHTML;
    const rows = document.getElementById(`${prefix}-rows`);
    rows.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", total.value++));
    rows.lastElementChild.querySelector("input, select").focus();
  });
}

for (const button of document.querySelectorAll(".matching [data-confirm]")) {
  button.addEventListener("click", (event) => {
    if (!confirm(button.dataset.confirm)) event.preventDefault();
  });
}

const rulesForm = document.getElementById("match-rules");
let effectTimer;
let effectRequest;

async function showEffect() {
  effectRequest = new AbortController();
  const body = new FormData(rulesForm);
  body.set("_effect", "alone"); // Without the rest of the page.
  try {
    const answer = await fetch(rulesForm.action, { method: "POST", body, signal: effectRequest.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = page.getElementById("effect");
    if (!fresh) return; // The session has ended. The old figures stay dimmed.
    const shown = document.getElementById("effect");
    shown.replaceChildren(...fresh.childNodes);
    shown.removeAttribute("aria-busy");
  } catch {
    // A later change has replaced this request, or the server is away.
  }
}

rulesForm?.addEventListener("input", (event) => {
  if (["note", "on_save", "on_save_confidence"].includes(event.target.name)) return;
  document.getElementById("effect").setAttribute("aria-busy", "true");
  effectRequest?.abort();
  clearTimeout(effectTimer);
  effectTimer = setTimeout(showEffect, 600);
});

async function followScans() {
  const table = document.querySelector("#match-models[data-scanning]");
  if (!table) return;
  try {
    const text = await (await fetch(location.href)).text();
    const page = new DOMParser().parseFromString(text, "text/html");
    const fresh = page.getElementById("match-models");
    if (!fresh) return; // The session has ended.
    table.replaceWith(fresh);
  } catch {
    // The server is away; ask again.
  }
  setTimeout(followScans, 1000);
}

setTimeout(followScans, 1000);
