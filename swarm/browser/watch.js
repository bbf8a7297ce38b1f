// Runs in each document before the page's own scripts, so that `page_load.py` can tell when the page
// has settled and can scroll it. The page can tamper with all this, to its own cost alone.
(() => {
  // A page that sets a timer as short as this is taken to be still putting itself together.
  const SHORT_TIMER_MS = 2000;

  const { setTimeout, clearTimeout, requestAnimationFrame } = window;
  const timers = new Set();
  let timerDepth = 0;
  let changes = 0;

  window.setTimeout = function (handler, delay, ...rest) {
    // Timers that set timers without end are a clock or a slide show.
    const depth = timerDepth + 1;
    if (typeof handler !== "function" || delay > SHORT_TIMER_MS || depth > 3) {
      return setTimeout(handler, delay, ...rest);
    }
    const id = setTimeout(() => {
      timers.delete(id);
      timerDepth = depth;
      try {
        handler.apply(window, rest);
      } finally {
        timerDepth = 0;
      }
    }, delay);
    timers.add(id);
    return id;
  };
  window.clearTimeout = function (id) {
    timers.delete(id);
    clearTimeout(id);
  };
  new MutationObserver(() => changes++).observe(document, {
    subtree: true,
    childList: true,
    characterData: true,
  });

  // Many applications scroll a pane, and not the document.
  function scrollingPane() {
    const root = document.scrollingElement;
    if (root && root.scrollHeight > root.clientHeight) return root;
    let pane = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
    const scrolls = (element) =>
      element.scrollHeight > element.clientHeight &&
      /auto|scroll/.test(getComputedStyle(element).overflowY);
    while (pane && !scrolls(pane)) pane = pane.parentElement;
    return pane;
  }

  const watch = {
    // It changes for as long as the page is at work, and is null while more work is sure to come.
    progress: () => (document.readyState === "complete" && !timers.size ? changes : null),

    // Goes down one screen, and lets the page see that. Gives false at the bottom, or the bound.
    async scroll(maxScreens) {
      const pane = scrollingPane();
      if (!pane) return false;
      const before = pane.scrollTop;
      const room = maxScreens * pane.clientHeight - before;
      if (room <= 0) return false;
      pane.scrollBy({ top: Math.min(pane.clientHeight, room), behavior: "instant" });
      if (pane.scrollTop === before) return false;
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      return true;
    },
  };
  Object.defineProperty(window, "__swarm", { value: watch });
})();
