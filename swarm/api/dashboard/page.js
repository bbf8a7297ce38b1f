// Asks for the state once a second, and shows it.

const MAX_REASONS = 10;
const MAX_NAMED_HOSTS = 5;
const MOODS = {
  incomplete: "warn",
  running: "good", complete: "good", paused: "warn", limit: "warn", joining: "warn", leaving: "warn",
  crossover: "warn", absent: "bad", "taken over": "bad", "out of reach": "bad",
};
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const pill = (word) => html("span", { class: `pill ${MOODS[word] ?? "soft"}` }, word);
let state = { status: null, hosts: [], history: [] };
let pointer = null; // How far along a chart the pointer is, from 0 to 1.

function show(id, ...children) {
  const node = byId(id);
  morph(node, fill(node.cloneNode(), children));
}

// Gives the dashboard's answer, or an object with an `error`.
async function get(path) {
  try {
    const headers = { authorization: `Bearer ${token}` };
    const answer = await fetch(path, { headers, signal: AbortSignal.timeout(20_000) });
    if (answer.ok) return await answer.json();
    return { error: "the dashboard has a new token, so open the link that it printed" };
  } catch {
    return { error: "the dashboard does not answer" };
  }
}

function failingHosts(hosts) {
  const failing = hosts.filter((host) => host.state === "failing");
  const named = failing.slice(0, MAX_NAMED_HOSTS).map((host) => `${host.host} (${chiefReason(host)})`);
  return failing.length > 0 && `Failing: ${named.join(", ")}${failing.length > named.length ? " and more" : ""}.`;
}

function showHeader({ status, hosts, trouble, seen_at }) {
  const word = trouble ? "out of reach" : (status.ended ?? (status.paused ? "paused" : "running"));
  const members = status?.agents.filter((agent) => !["left", "forgotten"].includes(agent.state)) ?? [];
  const away = members.filter((agent) => ["absent", "taken over"].includes(agent.state));
  const isShortHanded = away.length > 0 && !trouble && !status.ended;
  const label = (word === "limit" ? "at a limit" : word) + (isShortHanded ? `, ${away.length} absent` : "");
  byId("state").className = pill(isShortHanded ? "absent" : word).className;
  show("state", label);
  document.title = status ? `${short(status.pages)} pages, ${label} · Swarm` : "Swarm";
  const notice = (mood, text) => Boolean(text) && html("p", { class: mood }, prose(text));
  if (trouble) {
    const age = status ? ` These figures are from ${clock(seen_at)}.` : "";
    return show("notices", notice("bad", `No news: ${trouble}.${age}`));
  }
  const present = away.length ? `${members.length - away.length} of ` : "";
  show("summary", `${present}${counted(members.length, "agent")} · ${duration(status.seconds)} of crawling`);
  const absence = (a) =>
    `Agent ${a.name} at ${a.address} is absent${a.state === "absent" ? "" : ", and its replica has its work"}.`;
  const atRisk = status.captures_on_absent_agents;
  show(
    "notices",
    notice("bad", [
      ...away.map(absence),
      ...(atRisk ? [`On absent agents: ${counted(atRisk, "capture")}.`] : []),
    ].join(" ")),
    notice("bad", failingHosts(hosts)),
    status.unfinished.map((work) => notice("warn", `Left to do: ${work.message}.`)),
    notice("warn", status.waiting && `Waiting for ${status.waiting}.`),
    notice("warn", status.one_disk && "The crawl's state is on one disk: no peer holds a replica."),
  );
}

function showProgress({ progress, ended }) {
  if (!progress || (ended && ended !== "limit" && ended !== "stopped")) return show("progress");
  const { limit, used, most, seconds_left } = progress;
  const amount = { pages: whole, bytes: size, seconds: duration }[limit];
  const share = Math.floor(100 * Math.min(1, used / most)) / 100;
  const left = seconds_left === null ? "" : ` · about ${roughly(seconds_left)} left`;
  show(
    "progress",
    html("p", {}, html("b", {}, `${percent(share)} of the limit`),
      html("span", { class: "soft" }, ` · ${amount(used)} of ${amount(most)}${limit === "pages" ? " pages" : ""}${left}`)),
    html("div", { class: "track" }, bar(share, 1, "pages")),
  );
}

function showTiles(status) {
  const tile = (name, figure, note) =>
    html("div", {}, html("dt", {}, name), html("dd", { class: "figure" }, figure),
      html("dd", { class: "soft" }, note));
  const number = (n) => (n < 1e7 ? whole(n) : short(n));
  show(
    "tiles",
    tile("Pages", number(status.pages), `${rate(status.rates.pages)} a second`),
    tile("Queued", number(status.queued), `${counted(status.hosts, "host")} under way`),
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

function showActivity({ busiest, stalled, stalled_hosts, blocked, excluded }) {
  const measure = busiest.some((host) => host.rate) ? "rate" : "requests";
  const most = Math.max(...busiest.map((host) => host[measure]));
  show("busiest", table(busiest, [
    ["Host", "", (h) => [h.host, bar(h[measure], most, "pages")]],
    ["Requests", "number", (h) => whole(h.requests)],
    ["A second", "number", (h) => rate(h.rate)],
  ], "No host has been asked yet."));
  const ordered = (names, reason) => names.slice(0, 10).map((host) => ({ host, reason }));
  const held = [...stalled, ...ordered(blocked, "blocked"), ...ordered(excluded, "excluded")];
  const more = stalled_hosts + blocked.length + excluded.length - held.length;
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
  showProgress(status);
  showHosts(state);
  showActivity(status);
  showReasons("failures", "Failed", status.failures, "errors", "No URL has failed.");
  showReasons("skipped", "Skipped", status.skipped, "soft");
  showRates(state);
}

async function refresh() {
  const answer = await get("state");
  if (answer.error) state.trouble = answer.error;
  else state = answer;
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
watchHosts();
refresh();
