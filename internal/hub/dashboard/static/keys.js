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
  for (let i = 0; i < 9; i++) shortcuts[i + 1] = () => document.querySelectorAll("#menu a")[i]?.click();

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target.matches("input");
    const action = typing ? { ArrowDown: () => move(1), Escape: () => event.target.blur() }[event.key] : shortcuts[event.key];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
