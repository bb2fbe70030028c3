// Fetches the page again each second, and changes only what differs, so that
// focus, selection and typing survive.
"use strict";
{
  const button = document.getElementById("live");
  const lost = document.getElementById("lost");
  let paused = false, timer, turn = 0, trouble;
  const patience = 3000;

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

  function show() {
    const text = trouble ? `This is out of date: ${trouble}` : "";
    if (lost.textContent !== text) lost.textContent = text; // or a screen reader would repeat it
    lost.hidden = !trouble;
    button.hidden = !isLive();
    const isCopy = document.getElementById("stale") !== null;
    button.textContent = paused ? "paused" : trouble ? "lost" : isCopy ? "copy" : "live";
    button.className = `dot ${trouble ? "failed" : paused || isCopy ? "unmeasured" : "up"}`;
  }

  // load returns the page as it is now, or else why it cannot. A page that stands still only asks whether the hub answers.
  async function load(whole) {
    try {
      const response = await fetch(whole ? location.href : "pulse");
      if (response.status === 204) return {};
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!page.getElementById("main")) return { why: page.body.textContent };
      if (response.status !== 502) return { page };
      if (!document.getElementById("error")) return { why: page.getElementById("error").textContent };
      return whole ? { page } : {};
    } catch {
      return { why: "postern ui has stopped." };
    }
  }

  // The news of a decision is about the list as it was then.
  function dropOldNews(page) {
    const fresh = page.getElementById("decided");
    if (!fresh || fresh.dataset.list === document.getElementById("decided")?.dataset.list) return;
    fresh.remove();
    history.replaceState(null, "", location.pathname);
  }

  async function refresh(whole = isLive() && !paused) {
    clearTimeout(timer);
    const mine = ++turn, began = performance.now();
    const impatience = setTimeout(() => {
      if (mine !== turn) return;
      trouble ||= "the hub has not answered for some seconds.";
      show();
    }, patience);
    const { page, why } = await load(whole);
    clearTimeout(impatience);
    if (mine !== turn) return;
    if (page) {
      dropOldNews(page);
      for (const id of ["menu", "hub", "main"]) patch(document.getElementById(id), page.getElementById(id));
      document.title = page.title;
      document.body.toggleAttribute("data-live", "live" in page.body.dataset);
    }
    // An answer that had to wait for the hub says nothing about how large the fleet is.
    const took = trouble || why ? 0 : performance.now() - began;
    trouble = why;
    show();
    schedule(took);
  }

  // A large fleet or a slow link is asked less often.
  function schedule(took) {
    if (!document.hidden) timer = setTimeout(() => refresh(), Math.min(Math.max(1000, 20 * took), 4000));
  }

  // restart drops a refresh that is under way.
  function restart() {
    clearTimeout(timer);
    turn++;
    if (!document.hidden) refresh();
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
    timer = setTimeout(() => refresh(true), 120);
  });
  show();
  schedule(0);
}
