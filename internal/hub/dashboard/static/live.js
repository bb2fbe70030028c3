// Fetches the page again each second, and changes only what differs, so that
// focus, selection and typing survive.
"use strict";
{
  const button = document.getElementById("live");
  const lost = document.getElementById("lost");
  let paused = false, timer, turn = 0;

  const isLive = () => "live" in document.body.dataset;
  const alike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.data = fresh.data;
      return;
    }
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    // An element with an id is the same wherever it has moved; others pair up in order.
    const spare = [...old.childNodes];
    const children = [...fresh.childNodes].map((child) => {
      const i = spare.findIndex((candidate) => alike(candidate, child));
      if (i < 0) return child;
      const [kept] = spare.splice(i, 1);
      patch(kept, child);
      return kept;
    });
    for (const gone of spare) gone.remove();
    // Moving an element would take its focus, so the others move round that one.
    let next = null;
    for (const child of children.reverse()) {
      const stays = child.parentNode === old && (child.nextSibling === next || child.contains(document.activeElement));
      if (stays) {
        while (child.nextSibling !== next) old.insertBefore(child.nextSibling, child);
      } else {
        old.insertBefore(child, next);
      }
      next = child;
    }
  }

  function show(trouble) {
    const text = trouble ? `This is out of date: ${trouble}` : "";
    if (lost.textContent !== text) lost.textContent = text; // or a screen reader would repeat it
    lost.hidden = !trouble;
    button.hidden = !isLive();
    button.textContent = paused ? "paused" : trouble ? "lost" : "live";
    button.className = `dot ${paused ? "unmeasured" : trouble ? "failed" : "up"}`;
  }

  // load returns the page as it is now, or else why it cannot.
  async function load() {
    try {
      const response = await fetch(location.href);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!page.getElementById("main")) return { trouble: page.body.textContent };
      if (response.status === 502 && !document.getElementById("error")) return { trouble: page.getElementById("error").textContent };
      return { page };
    } catch {
      return { trouble: "postern ui has stopped." };
    }
  }

  async function refresh() {
    clearTimeout(timer);
    const mine = ++turn, began = performance.now();
    const { page, trouble } = await load();
    if (mine !== turn) return;
    if (page) {
      for (const id of ["menu", "hub", "main"]) patch(document.getElementById(id), page.getElementById(id));
      document.title = page.title;
      document.body.toggleAttribute("data-live", "live" in page.body.dataset);
    }
    show(trouble);
    schedule(performance.now() - began);
  }

  // A large fleet or a slow link is asked less often.
  function schedule(took) {
    if (isLive() && !paused && !document.hidden) timer = setTimeout(refresh, Math.min(Math.max(1000, 20 * took), 10000));
  }

  // restart drops a refresh that is under way.
  function restart() {
    clearTimeout(timer);
    turn++;
    if (isLive() && !paused && !document.hidden) refresh();
  }

  document.addEventListener("visibilitychange", restart);
  button.addEventListener("click", () => {
    paused = !paused;
    show();
    restart();
  });
  document.addEventListener("input", ({ target: { form } }) => {
    if (!form || !("instant" in form.dataset)) return;
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
    clearTimeout(timer);
    turn++;
    timer = setTimeout(refresh, 120);
  });
  show();
  schedule(0);
}
