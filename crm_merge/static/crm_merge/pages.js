// Conveniences only: every page works without this file.
(() => {
  "use strict";
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (name, handler) => document.addEventListener(name, handler);

  // Keyboard: an element with data-key is pressed, or focused, by that key.

  const switchedOff = "crm-merge-shortcuts-off";
  const toggle = one("#shortcuts-on");
  toggle.checked = !localStorage.getItem(switchedOff);
  toggle.addEventListener("change", () =>
    toggle.checked ? localStorage.removeItem(switchedOff) : localStorage.setItem(switchedOff, "1"),
  );

  function step(by) {
    const links = all("[data-row]");
    const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
    links[Math.max(0, Math.min(links.length - 1, at + by))]?.focus();
  }

  on("keydown", (event) => {
    if (event.key === "Escape") {
      all("details.menu[open]").forEach((menu) => (menu.open = false));
      if (!one("dialog[open]")) one("[data-escape]")?.click();
      return;
    }
    const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!toggle.checked || typing || modified || one("dialog[open]")) return;
    const key = event.key.toLowerCase();
    if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
    // A key that is held down must not decide one set after another.
    if (event.repeat) return;
    const target =
      key === "x"
        ? event.target.closest("tr")?.querySelector("[type=checkbox]")
        : one(`[data-key="${CSS.escape(key)}"]`);
    if (!target) return;
    event.preventDefault();
    if (target.matches("[type=search]")) target.focus();
    else target.click();
  });

  on("click", (event) => {
    const opener = event.target.closest("[data-opens]");
    if (opener) document.getElementById(opener.dataset.opens).showModal();
    for (const menu of all("details.menu[open]")) menu.open = menu.contains(event.target);
  });

  // The second half of a double click, or a bouncing key, must not decide the set that comes next.
  const shownAt = performance.now();
  document.addEventListener(
    "click",
    (event) => {
      const bounced = !event.isTrusted && performance.now() - shownAt < 300;
      if (event.target.closest("[name=decide]") && (event.detail > 1 || bounced)) {
        event.preventDefault();
      }
    },
    true,
  );

  // Selecting sets, and finding a field among many.

  function showSelection() {
    const boxes = all("[name=set]");
    const count = boxes.filter((box) => box.checked).length;
    const every = one("[data-select-all]");
    if (!every) return;
    every.checked = count > 0 && count === boxes.length;
    every.indeterminate = count > 0 && count < boxes.length;
    all("[data-selected]").forEach((place) => (place.textContent = count));
    all("[data-needs-selection]").forEach((button) => (button.disabled = !count));
  }

  on("change", ({ target }) => {
    if (target.matches("[data-select-all]")) {
      all("[name=set]").forEach((box) => (box.checked = target.checked));
    }
    showSelection();
  });

  function showFields() {
    const wanted = one("#find-field")?.value.trim().toLowerCase();
    if (wanted === undefined) return;
    for (const row of all("tr[data-field]")) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    }
    if (wanted) all("details[data-keep]").forEach((fold) => (fold.open = true));
  }

  on("input", ({ target }) => target.id === "find-field" && showFields());

  // When htmx replaces part of a page, the user stays where they were.

  let place = null;

  on("htmx:beforeSwap", (event) => {
    const { xhr } = event.detail;
    if (xhr.status === 403 || xhr.status === 404) return location.reload();
    const active = document.activeElement;
    place = {
      name: active.name,
      value: active.value,
      row: active.closest("tr[id]")?.id,
      wanted: one("#find-field")?.value,
      open: all("details[data-keep][open]").map((fold) => fold.id),
      scrolled: all(".scroll").map((box) => [box.scrollLeft, box.scrollTop]),
    };
  });

  on("htmx:afterSwap", () => {
    one("#offline").hidden = true;
    enhance();
    if (!place) return;
    place.open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
    if (place.wanted && one("#find-field")) {
      one("#find-field").value = place.wanted;
      showFields();
    }
    all(".scroll").forEach((box, at) => box.scrollTo(...(place.scrolled[at] ?? [0, 0])));
    const urgent = one("[data-focus]");
    if (urgent) urgent.focus();
    else if (document.activeElement === document.body) {
      const twins = place.name ? [...document.getElementsByName(place.name)] : [];
      const row = document.getElementById(place.row);
      const same = twins.find((twin) => twin.value === place.value);
      (same ?? row?.querySelector("button"))?.focus({ preventScroll: true });
    }
    const said = one("[data-speak]");
    if (said) one("#spoken").textContent = said.textContent;
  });

  for (const failure of ["htmx:sendError", "htmx:responseError"]) {
    on(failure, () => {
      one("#offline").hidden = false;
      one("#offline").scrollIntoView({ block: "nearest" });
    });
  }

  function enhance() {
    all("[data-opens], [data-select-all], #find-field").forEach((part) => (part.hidden = false));
    if (window.htmx) all("[data-without-htmx]").forEach((part) => (part.hidden = true));
    showSelection();
  }

  document.documentElement.classList.add("scripted");
  enhance();

  // In a table that is too wide, start with the survivor in view.
  const survivor = one(".crowded .survivor");
  if (survivor) {
    const hidden = survivor.getBoundingClientRect().right - one("th.result").getBoundingClientRect().left;
    if (hidden > 0 && document.dir === "ltr") one(".sheet").scrollBy(hidden, 0);
  }
})();
