// Asks for the state once a second, and shows it.

const MAX_REASONS = 10;
const MOODS = {
  incomplete: "warn",
  running: "good", complete: "good", paused: "warn", limit: "warn", joining: "warn", leaving: "warn",
  crossover: "warn", absent: "bad", "taken over": "bad", "out of reach": "bad",
};
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const pill = (word) => html("span", { class: `pill ${MOODS[word] ?? "soft"}` }, word);
let state = { status: null, history: [] };
let pointer = null; // How far along a chart the pointer is, from 0 to 1.

// What has not changed is left alone, and so is what the reader has selected.
function show(id, ...children) {
  const node = byId(id), next = fill(node.cloneNode(), children), selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(node, true);
  if (!selected && !next.isEqualNode(node)) node.replaceChildren(...next.childNodes);
}

function showHeader({ status, trouble, seen_at }) {
  const word = trouble ? "out of reach" : (status.ended ?? (status.paused ? "paused" : "running"));
  byId("state").className = pill(word).className;
  show("state", word === "limit" ? "at a limit" : word);
  document.title = status ? `${short(status.pages)} pages, ${word} · Swarm` : "Swarm";
  const notice = (mood, text) => html("p", { class: mood }, text);
  if (trouble) {
    const age = status ? ` These figures are from ${clock(seen_at)}.` : "";
    return show("notices", notice("bad", `No news: ${trouble}.${age}`));
  }
  const members = status.agents.filter((agent) => !["left", "forgotten"].includes(agent.state));
  show("summary", `${counted(members.length, "agent")} · ${duration(status.seconds)} of crawling`);
  show(
    "notices",
    ...status.unfinished.map((work) => notice("warn", `Left to do: ${work.message}.`)),
    status.waiting ? notice("warn", `Waiting for ${status.waiting}.`) : null,
    status.captures_on_absent_agents > 0 &&
      notice("warn", `On absent agents: ${counted(status.captures_on_absent_agents, "capture")}.`),
    status.one_disk && notice("warn", "The crawl's state is on one disk: no peer holds a replica."),
  );
}

function showTiles(status) {
  const tile = (name, figure, note) =>
    html("div", {}, html("dt", {}, name), html("dd", { class: "figure" }, figure),
      html("dd", { class: "soft" }, note));
  const number = (n) => (n < 1e7 ? whole(n) : short(n));
  const known = status.captures + status.queued;
  show(
    "tiles",
    tile("Pages", number(status.pages), `${rate(status.rates.pages)} a second`),
    tile("Queued", number(status.queued), `${percent(known && status.queued / known)} of known URLs`),
    tile("Archived", size(status.bytes), counted(status.captures, "response")),
    tile("Failed", number(status.failed), `${rate(status.rates.errors)} errors a second`),
    tile("Overlap", status.overlap?.toFixed(3) ?? "unknown", "fetches for each URL"),
    tile("Overhead", status.overhead.toFixed(2), "links sent for each fetch"),
  );
}

function showRates({ status, history }) {
  if (!history.length) return;
  const time = history[0].time + pointer * (history.at(-1).time - history[0].time);
  const cursor = pointer === null ? null : (history.find((p) => p.time >= time) ?? history.at(-1));
  const now = cursor ?? status.rates;
  show("pages-now", `${rate(now.pages)} pages/s`);
  show("errors-now", `${rate(now.errors)} errors/s`);
  show("bytes-now", `${size(now.bytes)}/s`);
  show("when", cursor && `at ${clock(cursor.time)}`);
  chart(byId("pages-chart"), history, ["pages", "errors"], short, cursor);
  chart(byId("bytes-chart"), history, ["bytes"], size, cursor);
}

function showAgents({ agents, pairs }) {
  const colours = new Map(agents.map((agent, index) => [agent.name, colour(index)]));
  const named = (name) =>
    html("span", { class: "agent" }, html("i", { style: { color: colours.get(name) } }), name);
  const uploads = (a) => whole(a.uploaded) + (a.unuploaded ? ` (${whole(a.unuploaded)} to go)` : "");
  show("ring", ring(agents, pairs));
  show("agents", table(agents, [
    ["Agent", "", (a) => named(a.name)],
    ["State", "", (a) => pill(a.state)],
    ["Address", "extra", (a) => a.address],
    ["Machine", "extra", (a) => a.machine],
    ["Share", "number extra", (a) => percent(a.share)],
    ["Pages/s", "number", (a) => rate(a.rates.pages)],
    ["Archived", "number extra", (a) => whole(a.captures)],
    ["Queued", "number", (a) => whole(a.queued)],
    ...(agents.some((a) => a.uploaded + a.unuploaded) ? [["Uploaded", "number", uploads]] : []),
  ]));
  byId("pairs-card").hidden = !pairs.length;
  const crossingFirst = (a, b) => (b.mode === "crossover") - (a.mode === "crossover");
  show("pairs", table([...pairs].sort(crossingFirst), [
    ["From → to", "", (p) => [named(p.agent), " → ", named(p.peer)]],
    ["Mode", "", (p) => pill(p.mode)],
    ["Exchange cost", "number", (p) => duration(p.exchange_seconds)],
    ["Retrieval cost", "number", (p) => duration(p.retrieval_seconds)],
    ["Links", "number extra", (p) => whole(p.links)],
    ["Traffic", "number extra", (p) => `${size(p.bytes_a_second)}/s`],
  ]));
}

function showHosts({ busiest, stalled, stalled_hosts, blocked }) {
  const measure = busiest.some((host) => host.rate) ? "rate" : "requests";
  const most = Math.max(...busiest.map((host) => host[measure]));
  show("busiest", table(busiest, [
    ["Host", "", (h) => [h.host, bar(h[measure], most, "pages")]],
    ["Requests", "number", (h) => whole(h.requests)],
    ["A second", "number", (h) => rate(h.rate)],
  ], "No host has been asked yet."));
  const held = [...stalled, ...blocked.slice(0, 10).map((host) => ({ host, reason: "blocked" }))];
  const more = stalled_hosts + blocked.length - held.length;
  const next = (seconds) => (seconds === undefined ? "never" : seconds ? duration(seconds) : "now");
  show("stalled", table(held, [
    ["Host", "", (h) => [h.host, html("div", { class: "soft" }, h.reason)]],
    ["Next try", "number", (h) => next(h.retry_seconds)],
  ], "None."), more > 0 && html("p", { class: "soft" }, `and ${whole(more)} more`));
}

function showReasons(id, heading, counts, kind, otherwise) {
  const rows = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  const rest = rows.splice(MAX_REASONS).reduce((sum, row) => sum + row[1], 0);
  if (rest) rows.push(["other reasons", rest]);
  const most = Math.max(...rows.map((row) => row[1]));
  show(id, table(rows, [
    [heading, "", ([reason, n]) => [reason, bar(n, most, kind)]],
    ["URLs", "number", ([, n]) => whole(n)],
  ], otherwise));
}

function showAll() {
  const { status, trouble } = state, main = document.querySelector("main");
  showHeader(state);
  main.hidden = !status;
  main.classList.toggle("stale", Boolean(trouble));
  if (!status) return;
  showTiles(status);
  showAgents(status);
  showHosts(status);
  showReasons("failures", "Failed", status.failures, "errors", "No URL has failed.");
  showReasons("skipped", "Skipped", status.skipped, "soft");
  showRates(state);
}

async function refresh() {
  try {
    const headers = { authorization: `Bearer ${token}` };
    const answer = await fetch("state", { headers, signal: AbortSignal.timeout(10_000) });
    if (answer.ok) state = await answer.json();
    else state.trouble = "the dashboard has a new token, so open the link that it printed";
  } catch {
    state.trouble = "the dashboard does not answer";
  }
  setTimeout(refresh, 1000);
  showAll();
}

for (const node of document.querySelectorAll(".chart")) {
  node.onpointermove = node.onpointerleave = (event) => {
    const { left, width } = node.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : (event.clientX - left - AXIS) / (width - AXIS);
    showRates(state);
  };
}
addEventListener("resize", () => showRates(state));
refresh();
