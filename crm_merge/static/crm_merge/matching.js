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
