// The theme follows the system's until the button says otherwise. This script
// is not deferred, so that the first paint has the right one.
"use strict";
{
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    button.hidden = false;
    button.addEventListener("click", () => {
      const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
      localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
    });
  });
}
