// Names come from users' files and models, so they only ever go in as text.
const element = (id) => document.getElementById(id);
const report = JSON.parse(element("data").textContent);
const { totals } = report;
const isVideo = totals.seconds !== null;
const FINDS_AT_ONCE = 42;
const MAX_CHARTS = 12;
const ORDERS = {
  "Most certain first": (find) => -find.score,
  "Least certain first": (find) => find.score,
  "In the order found": (find) => find.id,
  ...(report.finds.some((find) => find.size_m) && { "Largest first": (find) => -(find.size_m?.[0] ?? 0) }),
  ...(report.finds.some((find) => find.speed) && { "Fastest first": (find) => -(find.speed ?? 0) }),
};

const number = (value, digits = 0) => value.toLocaleString("en", { maximumFractionDigits: digits });
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const plural = (count, noun) => `${noun}${count === 1 ? "" : "s"}`;
const degrees = (...values) => values.map((value) => value.toFixed(6)).join(", ");

function clock(seconds) {
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map((part) => String(Math.floor(part)).padStart(2, "0"));
  return parts.slice(seconds < 3600).join(":").replace(/^0/, "");
}

const duration = (seconds) => (seconds < 60 ? `${number(seconds, 1)} s` : `${clock(seconds)} ${seconds < 3600 ? "min" : "h"}`);

function make(name, ...children) {
  const [tag, className = ""] = name.split(".");
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function swatch(kind, colour) {
  const made = make(`i.${kind}`);
  made.style.background = colour;
  return made;
}

const classDot = (name) => swatch("dot", `rgb(${report.colours[name]})`);

function fill(id, children) {
  element(id).replaceChildren(...children);
  element(id).closest("section").hidden = !children.length;
}

function fillTable(id, headings, rows) {
  const row = (tag, cells) => make("tr", ...cells.map((cell) => (cell.tagName === "TD" ? cell : make(tag, cell))));
  fill(id, rows.length ? [row("th", headings), ...rows.map((cells) => row("td", cells))] : []);
}

function byClass(counts) {
  const parts = Object.entries(counts).sort((a, b) => b[1] - a[1]).map(([name, count]) => `${name} ${number(count)}`);
  const hasClasses = Object.keys(totals.distinct).length > 1;
  return make("td", make("b", number(sum(counts))), make("small", hasClasses ? parts.join(", ") : ""));
}

function showFigures() {
  const flown = report.flight.flatMap((path) => path.slice(1).map((to, from) => Math.hypot(to[0] - path[from][0], to[1] - path[from][1])));
  const [area, metres, count] = [report.area_m2, sum(flown), sum(totals.distinct)];
  const figures = [
    [number(count), `${plural(count, "object")} found`],
    area && [area < 1e4 ? `${number(area)} m²` : area < 1e7 ? `${number(area / 1e4, 2)} ha` : `${number(area / 1e6, 1)} km²`, "covered"],
    metres >= 1 && [metres < 1000 ? `${number(metres)} m` : `${number(metres / 1000, 2)} km`, "flown"],
    isVideo ? [duration(totals.seconds), "of video"] : [number(totals.frames), plural(totals.frames, "picture")],
  ];
  element("figures").append(...figures.filter(Boolean).map(([value, what]) => make("div", make("b", value), what)));
  element("subtitle").textContent = `Made on ${report.made}${report.origin ? `. Near ${degrees(...report.origin)}` : ""}`;
  element("warnings").hidden = !totals.warnings.length;
  element("warnings").lastChild.append(...totals.warnings.map((warning) => make("li", warning)));
  element("method").textContent =
    `Objects were found automatically by rsedge ${report.version}, which can miss some and mistake others. ` +
    (report.origin ? "Positions are in WGS 84, and as accurate as the imagery's own record of its place. Sizes are those of each object's box." : "");
}

function showTables() {
  const classes = Object.entries(totals.distinct).sort((a, b) => b[1] - a[1]);
  fillTable("classes", ["Class", "", "Objects", "Share"], classes.map(([name, count]) => {
    const bar = make("i");
    bar.style.width = `${(100 * count) / classes[0][1]}%`;
    const share = `${number((100 * count) / sum(totals.distinct), 1)}%`;
    return [make("span.name", classDot(name), name), make("td.bar", bar), make("b", number(count)), share];
  }));
  const columns = isVideo ? 4 : 2;
  fillTable("zones", ["Zone", "Objects", "Mean stay", "Longest stay"].slice(0, columns), Object.entries(totals.zones).map(
    ([name, { distinct, dwell_s: stay }]) => [name, byClass(distinct), duration(stay.mean), duration(stay.max)].slice(0, columns)));
  fillTable("lines", ["Line", "Forward", "Backward"], Object.entries(totals.lines).map(
    ([name, line]) => [name, byClass(line.forward), byClass(line.backward)]));
}

function chart(title, series) {
  const svg = (tag, attributes, ...children) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  };
  const { time } = totals.over_time;
  const most = Math.max(1, ...Object.values(series).flat());
  const step = Math.max(1, roundDown(most / 2));
  const top = Math.ceil(most / step) * step;
  const [x, y] = [(at) => 13 + (85 * at) / time.at(-1), (value) => 145 - (133 * value) / top];
  const text = (across, down, anchor, words) => svg("text", { x: `${across}%`, y: down, "text-anchor": anchor, fill: "#566272" }, words);
  const parts = [];
  for (let value = 0; value <= top; value += step) {
    parts.push(svg("line", { x1: "13%", x2: "98%", y1: y(value), y2: y(value), stroke: "#e3e8ee" }), text(11, y(value) + 4, "end", number(value)));
  }
  for (const at of new Set([0, time[Math.floor(time.length / 2)], time.at(-1)])) {
    parts.push(text(x(at), 165, at === time.at(-1) ? "end" : "middle", isVideo ? clock(at) : number(at + 1)));
  }
  const colours = ["#2374b5", "#d9730d"];
  const curves = Object.values(series).map((values, index) => svg("polyline", {
    points: values.map((value, at) => `${x(time[at])},${y(value)}`).join(" "),
    fill: "none", stroke: colours[index], "stroke-width": 2.5, "stroke-linejoin": "round", "vector-effect": "non-scaling-stroke",
  }));
  const plot = svg("svg", { viewBox: "0 0 100 170", preserveAspectRatio: "none" }, ...curves);
  const key = Object.keys(series).flatMap((name, index) => (name ? [make("span", swatch("dot", colours[index]), name)] : []));
  return make("div", make("h3", title), svg("svg", { role: "img", "aria-label": title }, ...parts, plot), make("div.key", ...key));
}

function showCharts() {
  const course = totals.over_time;
  if (!isVideo) element("charts-title").textContent = "Picture by picture";
  const charts = [
    ["Found so far", { "": course.distinct }],
    ["In view", { "": course.in_view }],
    ...Object.entries(course.zones).map(([name, inside]) => [`In ${name}`, { "": inside }]),
    ...Object.entries(course.lines).map(([name, ways]) => [`Across ${name}`, ways]),
  ];
  if (course.time.length > 1) fill("charts", charts.slice(0, MAX_CHARTS).map(([title, series]) => chart(title, series)));
}

function card(find) {
  const facts = [
    `${number(100 * find.score)}% score, ${isVideo ? `at ${clock(find.time)}` : find.source}`,
    [find.size_m && `${find.size_m.map((side) => side.toFixed(1)).join(" × ")} m`, find.speed && `${number(3.6 * find.speed, 1)} km/h`].filter(Boolean).join(", "),
    find.lat !== undefined && degrees(find.lat, find.lon),
  ];
  const crop = Object.assign(make("img"), { src: find.crop, alt: `${find.class} ${find.id}` });
  const name = make("b", classDot(find.class), `${find.class} #${find.id}`);
  return make("figure", crop, name, ...facts.filter(Boolean).map((fact) => make("div.quiet", fact)));
}

function makeMap() {
  if (!report.covered.length) return null;
  element("map").closest("section").hidden = false;
  const map = new SurveyMap(element("map"), report, (find) => {
    element("chosen").replaceChildren(...(find ? [card(find)] : []));
    element("chosen").hidden = !find;
  });
  const [closer, further, all] = element("zoom").children;
  [closer.onclick, further.onclick, all.onclick] = [() => map.zoom(1.8), () => map.zoom(1 / 1.8), () => map.fit()];
  const keys = [
    ["flight path, from ×", "flight", report.flight.length],
    ["area covered", "covered", true],
    ["zone", "zone", report.marks.some((mark) => !mark.is_line)],
    ["line", "line", report.marks.some((mark) => mark.is_line)],
  ].filter((key) => key[2]);
  element("legend").append(
    ...Object.keys(totals.distinct).map((name) => make("span", classDot(name), name)),
    ...keys.map(([name, kind]) => make("span", swatch("dash", MAP_COLOURS[kind]), name)),
  );
  const unplaced = report.finds.filter((find) => find.counted && find.place?.[0] == null).length;
  element("map-note").textContent = [
    "Choose a point to see its picture.",
    !report.origin && "The imagery has no positions, so this is laid out from the pictures alone, without scale or north.",
    unplaced && `${number(unplaced)} of the objects could not be placed.`,
  ].filter(Boolean).join(" ");
  return map;
}

function showFinds(map) {
  const counted = report.finds.filter((find) => find.counted);
  const classes = Object.keys(totals.distinct);
  const groups = [
    ["All objects", counted],
    ...(classes.length > 1 ? classes.map((name) => [name, counted.filter((find) => find.class === name)]) : []),
    ["Doubtful, not counted", report.finds.filter((find) => !find.counted)],
  ].filter(([, finds]) => finds.length);
  if (!groups.length) return;
  element("which").append(...groups.map(([name, finds]) => make("option", `${name} (${number(finds.length)})`)));
  element("order").append(...Object.keys(ORDERS).map((name) => make("option", name)));
  element("finds-note").textContent = report.unlisted ? `${number(report.unlisted)} later finds are in the totals, but not shown here or on the map.` : "";
  let waiting = [];

  function showMore() {
    element("finds").append(...waiting.splice(0, Math.max(FINDS_AT_ONCE, element("finds").children.length)).map((find) => {
      const made = card(find);
      if (map && find.place?.[0] != null) {
        made.tabIndex = 0;
        made.onkeydown = (event) => event.key === "Enter" && made.click();
        made.onclick = () => {
          map.choose(find, { centre: true });
          element("map").scrollIntoView({ block: "center" });
        };
      }
      return made;
    }));
    Object.assign(element("more"), { hidden: !waiting.length, textContent: `Show more (${number(waiting.length)} left)` });
  }

  function start() {
    const [[, finds], key] = [groups[element("which").selectedIndex], ORDERS[element("order").value]];
    waiting = [...finds].sort((a, b) => key(a) - key(b));
    element("finds").replaceChildren();
    element("finds").closest("section").hidden = false;
    map?.show(finds);
    showMore();
  }

  [element("which").onchange, element("order").onchange, element("more").onclick] = [start, start, showMore];
  start();
}

showFigures();
showTables();
showCharts();
showFinds(makeMap());
