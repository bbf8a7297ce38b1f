// The table of hosts: the worst, or those that the reader searches for. A host opens to its URLs.

// A search reads every host's name, so it is repeated less often than the rest.
const SEARCH_AGAIN_MS = 10_000;
const TYPING_MS = 250;
const REASONS_IN_ROW = 3;
const HOST_MOODS = { failing: "bad", "some failures": "warn", ok: "good" };

// The answers to the reader's own questions. Each has its `question`, and `hosts` or an `error`.
const asked = { search: { question: "" }, name: { question: "" } };

function askAbout(kind, question, after = 0) {
  clearTimeout(asked[kind].timer);
  if (question !== asked[kind].question) asked[kind] = { question };
  const entry = asked[kind];
  if (!question) return;
  entry.timer = setTimeout(async () => {
    const answer = await get(`hosts?${new URLSearchParams({ [kind]: question })}`);
    if (asked[kind] !== entry) return;
    Object.assign(entry, { error: "" }, answer);
    askAbout(kind, question, SEARCH_AGAIN_MS);
    showHosts(state);
  }, after);
}

const total = (counts) => Object.values(counts).reduce((sum, n) => sum + n, 0);

// Why a failing host fails, in a word or two.
const chiefReason = (host) => (host.away ? `away, ${host.away}` : Object.keys(host.failures)[0]);

function reasonsOf(host) {
  const list = (counts) => {
    const parts = Object.entries(counts).map(([reason, n]) => `${reason} (${whole(n)})`);
    const more = parts.splice(REASONS_IN_ROW).length;
    return parts.join(", ") + (more ? `, ${more} more` : "");
  };
  return [
    host.away && `away: ${host.away}`,
    list(host.failures),
    total(host.skipped) && `skipped: ${list(host.skipped)}`,
  ].filter(Boolean).join("; ");
}

function samplesOf({ hosts, error }) {
  const [host] = hosts ?? [];
  if (!host) return html("p", { class: "soft" }, error || (hosts ? "It has no URLs." : "Asking…"));
  const groups = [
    ...Object.entries(host.failures).map(([reason, n]) => ["failed", reason, n]),
    ...Object.entries(host.skipped).map(([reason, n]) => ["skipped", reason, n]),
    ["queued", "", host.queued],
    ["fetched", "", host.fetched],
  ];
  return groups.filter(([, , n]) => n).map(([outcome, reason, n]) => [
    html("h3", {}, `${whole(n)} ${outcome}${reason && ": "}${reason}`),
    html("ul", {}, host.samples
      .filter((url) => url.outcome === outcome && url.reason === reason)
      .map((url) => html("li", {}, url.url, " ", html("span", { class: "soft" }, reason && url.detail)))),
  ]);
}

function showHosts({ status, hosts: worst, hosts_at }) {
  const search = asked.search;
  const hosts = search.question ? (search.hosts ?? []) : worst;
  let otherwise = hosts_at ? "The crawl has no host yet." : "Asking…";
  if (search.question) otherwise = search.error || (search.hosts ? "No host's name holds that." : "Searching…");
  const isOpen = (h) => h.host === asked.name.question;
  const nextTry = (h) => {
    if (h.retry_seconds === null || status.ended) return "–";
    return h.retry_seconds >= 1 ? `in ${duration(h.retry_seconds)}` : "now";
  };
  const name = (h) => [
    html("span", { role: "button", tabindex: 0, "data-host": h.host, "aria-expanded": isOpen(h) }, h.host),
    html("div", { class: `narrow ${h.state === "failing" ? "bad" : "soft"}` }, reasonsOf(h)),
  ];
  show("hosts", table(hosts, [
    ["Host", "host", name],
    ["State", "extra", (h) => html("span", { class: `pill ${HOST_MOODS[h.state] ?? "soft"}` }, h.state)],
    ["Why", "extra why", reasonsOf],
    ["Pages", "number", (h) => whole(h.pages)],
    ["Queued", "number", (h) => whole(h.queued)],
    ["Failed", "number extra", (h) => whole(h.failed)],
    ["Skipped", "number extra", (h) => whole(total(h.skipped))],
    ["Next try", "number", nextTry],
  ], otherwise, (h) => isOpen(h) && samplesOf(asked.name)));
}

function watchHosts() {
  byId("search").oninput = (event) => {
    askAbout("search", event.target.value.trim(), TYPING_MS);
    showHosts(state);
  };
  byId("hosts").onclick = byId("hosts").onkeydown = (event) => {
    const { host } = event.target.dataset;
    const isPress = event.type === "click" || ["Enter", " "].includes(event.key);
    if (!host || !isPress) return;
    event.preventDefault();
    askAbout("name", host === asked.name.question ? "" : host);
    showHosts(state);
  };
}
