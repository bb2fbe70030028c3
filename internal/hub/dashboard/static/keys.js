// Shortcuts. Everything that they do can also be reached with Tab, and none decides anything.
"use strict";
{
  function move(step) {
    const rows = [...document.querySelectorAll("a.row")];
    const at = rows.indexOf(document.activeElement);
    rows[at < 0 ? 0 : at + step]?.focus();
  }

  const shortcuts = {
    "/": () => {
      const filter = document.querySelector("input[type=search]");
      filter?.focus();
      filter?.select();
    },
    j: () => move(1),
    k: () => move(-1),
    p: () => document.getElementById("live").click(),
    t: () => document.getElementById("theme").click(),
  };
  document.querySelectorAll("#menu a").forEach((link, i) => { shortcuts[i + 1] = () => link.click(); });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target.matches("input");
    const action = typing ? { ArrowDown: () => move(1) }[event.key] : shortcuts[event.key];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
