// Builds elements. Text may come from the web, so all of it goes through `fill`, as text nodes.
"use strict";

// Control codes and direction marks are spelt out, as they are in the terminal.
const plain = (text) =>
  String(text).replace(/\p{C}/gu, (c) => {
    const code = c.codePointAt(0).toString(16);
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });

function fill(node, children) {
  const wanted = children.flat(Infinity).filter((child) => child !== null && child !== false);
  node.replaceChildren(...wanted.map((child) => (child instanceof Node ? child : plain(child))));
  return node;
}

function build(node, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  Object.assign(node.style, style);
  return fill(node, children);
}

const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Makes `node`'s children like those of `next` with the fewest changes, so that the reader's
// selection and focus survive while the figures around them move.
function morph(node, next) {
  const wanted = [...next.childNodes];
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = node.childNodes[index];
    if (!old) node.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old instanceof Text) old.data === child.data || (old.data = child.data);
    else if (!old.isEqualNode(child)) {
      for (const name of old.getAttributeNames()) child.hasAttribute(name) || old.removeAttribute(name);
      // The page's security policy refuses a style that is set as an attribute.
      for (const { name, value } of child.attributes) {
        if (name === "style") old.style.cssText = value;
        else old.setAttribute(name, value);
      }
      morph(old, child);
    }
  });
}

// Our messages put commands between backticks.
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

const whole = (n) => Math.round(n).toLocaleString("en");
const short = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
const rate = (n) => (n && n < 9.95 ? n.toFixed(1) : whole(n));
const percent = (share) => `${Math.round(share * 100)}%`;
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes * 1.0005)) / 3));
  return `${+(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  if (seconds < 0.9995) return `${whole(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${rate(seconds)} s`;
  seconds = Math.round(seconds);
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${whole(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

const roughly = (seconds) =>
  seconds < 59 ? `${Math.ceil(seconds)} s` : duration(60 * Math.round(seconds / 60)).replace(/ 0 s$/, "");

// Each column is a heading, its classes, and a function from a row to its cell. `opened` gives what
// is shown below a row, if anything.
function table(rows, columns, otherwise, opened = () => false) {
  if (!rows.length) return otherwise ? html("p", { class: "soft" }, otherwise) : null;
  const cells = (tag, content) =>
    html("tr", {}, columns.map((column) => html(tag, { class: column[1] }, content(column))));
  const below = (content) =>
    content && html("tr", {}, html("td", { class: "opened", colspan: columns.length }, content));
  return html(
    "table", {},
    html("thead", {}, cells("th", (column) => column[0])),
    html("tbody", {}, rows.map((row) => [cells("td", (column) => column[2](row)), below(opened(row))])),
  );
}

const bar = (part, most, kind) =>
  html("div", { class: `bar ${kind}`, style: { width: percent(most ? part / most : 0) } });

// The golden angle keeps neighbours apart, however many agents there are.
const colour = (index) => `oklch(var(--lightness) 0.14 ${255 + index * 137.5})`;

// Every pair of eight agents. More would be a tangle, and the table has them all.
const MAX_CHORDS = 56;

// An agent's partitions lie all round the real ring. Here they are drawn together, as one arc.
function ring(agents, pairs) {
  const at = (angle, radius) => [radius * Math.sin(angle), -radius * Math.cos(angle)];
  const shown = agents.filter((agent) => !["left", "forgotten"].includes(agent.state));
  const width = (agent) => Math.max(agent.share, 0.2 / shown.length);
  const turn = (2 * Math.PI) / shown.reduce((sum, agent) => sum + width(agent), 0);
  const places = new Map();
  let start = 0;
  const arcs = shown.map((agent) => {
    const span = width(agent) * turn, middle = start + span / 2;
    const half = span / 2 - Math.min(0.018, span / 8);
    const away = ["absent", "taken over"].includes(agent.state);
    const style = { color: colour(agents.indexOf(agent)) };
    // A label's box sits just outside the ring, whichever side it is on.
    const [edgeX, edgeY] = at(middle, 133), lean = (n) => Math.max(-1, Math.min(1, n / 70));
    const [x, y] = [edgeX + 40 * lean(edgeX), edgeY + 16 * lean(edgeY)];
    const through = (angle) => `A118,118 0 0 1 ${at(angle, 118)}`;
    const d = `M${at(middle - half, 118)}${through(middle)}${through(middle + half)}`;
    places.set(agent.name, { middle, span, style, away });
    start += span;
    return [
      svg("path", { d, style, class: away ? "arc away" : "arc" },
        svg("title", {}, `${agent.name}: ${agent.state}, ${percent(agent.share)} of the ring`)),
      span > 0.36 && [
        svg("text", { x, y: y - 3, class: "name" }, agent.name),
        svg("text", { x, y: y + 12 }, away ? agent.state : percent(agent.share)),
      ],
    ];
  });

  const flow = pairs.some((pair) => pair.bytes_a_second) ? "bytes_a_second" : "bytes";
  const most = Math.max(1, ...pairs.map((pair) => pair[flow]));
  const crossing = (pair) => pair.mode === "crossover";
  const notable = [...pairs].sort((a, b) => crossing(b) - crossing(a) || b[flow] - a[flow]);
  const chords = notable.slice(0, MAX_CHORDS).reverse().map((pair) => {
    const [from, to] = [places.get(pair.agent), places.get(pair.peer)];
    if (!from || !to || from.away || to.away) return null;
    // Each peer has its own stretch of an arc, with a lane out and a lane in.
    const foot = (here, there, lane) => {
      const round = ((there.middle - here.middle) / (2 * Math.PI) + 1) % 1;
      return here.middle + here.span * 0.7 * (0.5 - round + lane / Math.max(6, 3 * shown.length) / 2);
    };
    const [out, into] = [foot(from, to, -1), foot(to, from, 1)];
    const stroke = 1 + Math.min(5, 20 / shown.length) * (pair[flow] / most);
    const style = pair.mode === "exchange" ? from.style : {};
    const head = (stroke / 2 + 3) / 94;
    const d = `M${at(out, 102)}C${at(out, 50)} ${at(into, 50)} ${at(into, 93)}`;
    return svg("g", { class: pair.mode, style },
      svg("title", {}, `${pair.agent} → ${pair.peer}: ${pair.mode}, ${size(pair.bytes_a_second)}/s`),
      svg("path", { d, class: `chord ${pair.mode}`, "stroke-width": stroke }),
      svg("polygon", { points: [at(into, 105), at(into - head, 94), at(into + head, 94)].join(" ") }));
  });
  return [chords, arcs, shown.length === 1 && svg("text", { y: 4 }, "one agent, no traffic")];
}

const AXIS = 54; // Room for a chart's labels, on its left.

function chart(node, points, names, label, cursor) {
  const { width, height } = node.getBoundingClientRect();
  const peak = Math.max(1, ...points.flatMap((point) => names.map((name) => point[name])));
  const unit = 10 ** Math.floor(Math.log10(peak));
  const top = unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= peak);
  const [first, last] = [points[0].time, points.at(-1).time];
  const x = (time) => AXIS + ((width - AXIS) * (time - first)) / (last - first || 1);
  const y = (value) => 4 + (height - 22) * (1 - value / top);
  const runs = [];
  for (const point of points) point.after_gap ? runs.push([point]) : runs.at(-1).push(point);
  fill(node, [
    [0, top / 2, top].map((value) => [
      svg("line", { x1: AXIS, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: AXIS - 8, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    svg("text", { x: AXIS, y: height - 2 }, clock(first)),
    svg("text", { x: width, y: height - 2, "text-anchor": "end" }, clock(last)),
    names.map((name) => {
      const line = (run) => `M${run.map((point) => [x(point.time), y(point[name])]).join("L")}`;
      const area = (run) => `${line(run)}V${y(0)}H${x(run[0].time)}Z`;
      return svg("g", { class: name },
        svg("path", { class: "area", d: runs.map(area).join("") }),
        svg("path", { class: "line", d: runs.map(line).join("") }));
    }),
    cursor && svg("line", { class: "cursor", x1: x(cursor.time), x2: x(cursor.time), y1: 4, y2: y(0) }),
  ]);
}
