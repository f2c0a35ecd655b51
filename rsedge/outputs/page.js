// Names come from users' files and models, so they only ever go in as text.
const element = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const get = (path, options) => fetch(path, { signal: AbortSignal.timeout(5000), ...options });
const SHORTEST_FRAME_MS = 40;
const OLDEST_LIVE_MS = 2000;
const SIDES = [320, 480, 640, 960, 1280, 1920];
const SLOW_MS = 450;
const QUICK_MS = 150;

let status = null;
let isAnswering = true;
let roundTripMs = Infinity;
let shown = null; // the picture's frame, and when it was made
let size = 2; // in SIDES

function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function state() {
  if (status?.state === "finished") return "finished";
  if (!isAnswering) return "rsedge is not answering";
  if (!status) return "connecting";
  if (status.state === "paused") return "paused";
  if (status.link === "connecting" || status.link === "reconnecting") return status.link;
  if (status.age_s === null) return "starting";
  if (shown && performance.now() - shown.madeAt < OLDEST_LIVE_MS) return "live";
  return status.age_s * 1000 > OLDEST_LIVE_MS - 500 ? "stalled" : "weak link";
}

function showState() {
  const now = state();
  if (document.body.dataset.state !== now) document.body.dataset.state = element("link").textContent = now;
}

function fill(id, items) {
  element(id).replaceChildren(...items);
  element(id).closest("section").hidden = !items.length;
}

function showClasses(id, rows) {
  fill(id, (rows ?? []).map(({ class: name, count, rgb }) => {
    const item = make("li", `${name}: `, make("b", count.toLocaleString("en")));
    item.style.borderColor = `rgb(${rgb})`;
    return item;
  }));
  element(id).closest("section").hidden = !rows;
  element(`${id}-total`).textContent = (rows ?? []).reduce((sum, row) => sum + row.count, 0).toLocaleString("en");
}

function showStatus() {
  const row = (...cells) => make("tr", ...cells.map((cell) => make("td", cell.toLocaleString("en"))));
  const seconds = Math.floor(status.time ?? 0);
  showClasses("counts", status.counts);
  showClasses("seen", status.seen);
  fill("zones", status.zones.map((zone) => row(zone.name, zone.inside, zone.distinct)));
  fill("lines", status.lines.map((line) => row(line.name, line.forward, line.backward)));
  element("source").textContent = (status.source.includes("://") ? "" : status.source.split("/").pop()) || status.source;
  element("clock").textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  element("fps").textContent = status.fps.toFixed(1);
  element("dropped").textContent = status.dropped;
  element("truncated").hidden = !status.truncated;
  element("pause").hidden = !status.recorded || status.state === "finished";
  element("pause").textContent = status.state === "paused" ? "Play" : "Pause";
  Object.assign(element("progress"), { hidden: !status.frames, max: status.frames || 1, value: status.frame + 1 });
}

function forgetRun() {
  URL.revokeObjectURL(element("picture").src);
  element("picture").removeAttribute("src");
  fill("finds", []);
  shown = null;
}

// A page that has the final totals only watches for the next run, which does not keep rsedge waiting.
async function followStatus() {
  for (;;) {
    const isIdle = status?.state === "finished";
    try {
      const askedAt = performance.now();
      const latest = await (await get(isIdle ? "status.json?idle=1" : "status.json")).json();
      roundTripMs = Math.min(roundTripMs, performance.now() - askedAt);
      if (latest.run !== status?.run) forgetRun();
      [status, isAnswering] = [latest, true];
      showStatus();
    } catch {
      isAnswering = false;
      element("fps").textContent = "0.0";
    }
    showState();
    await pause(isIdle || size < 2 ? 700 : 250);
  }
}

function adaptSize(transferMs) {
  const useful = Math.max(element("picture").clientWidth, element("picture").clientHeight) * devicePixelRatio;
  if (transferMs > SLOW_MS) size = Math.max(0, size - (transferMs > 3 * SLOW_MS ? 3 : 1));
  else if (transferMs < QUICK_MS && SIDES[size] < useful) size = Math.min(size + 1, SIDES.length - 1);
}

// The next picture is asked for when the last has arrived, so that a slow link shows fewer frames, never older ones.
async function followPictures() {
  const picture = element("picture");
  for (;;) {
    const paced = pause(SHORTEST_FRAME_MS);
    const askedAt = performance.now();
    const isSharpEnough = status?.state === "running" || shown?.size >= size;
    if (status && !(status.state === "finished" && shown?.frame === String(status.frame) && isSharpEnough)) {
      try {
        const response = await get(`frame.jpg?seen=${(isSharpEnough && shown?.frame) || ""}&side=${SIDES[size]}`);
        const header = (name) => response.headers.get(name);
        const jpeg = await response.blob();
        if (response.status === 200 && header("X-Run") === status.run) {
          const [previous, sentAt] = [picture.src, askedAt + Number(header("X-Waited-Ms"))];
          picture.src = URL.createObjectURL(jpeg);
          URL.revokeObjectURL(previous);
          shown = { frame: header("X-Frame"), size, madeAt: sentAt - Number(header("X-Age-Ms")) };
          adaptSize(performance.now() - sentAt - roundTripMs);
        } else if (!response.ok) {
          await pause(500);
        }
      } catch (error) {
        if (error.name !== "TypeError") size = 0; // it timed out
        await pause(500);
      }
    }
    await paced;
  }
}

function findItem({ track, class: name, lat_lon: place, jpeg }) {
  const crop = Object.assign(make("img"), { src: `data:image/jpeg;base64,${jpeg}`, alt: "" });
  const position = place?.[0] == null ? [] : [make("small", place.map((degrees) => degrees.toFixed(5)).join(", "))];
  return make("li", crop, `${name} #${track}`, ...position);
}

async function followFinds() {
  let had = "";
  for (;;) {
    const now = JSON.stringify([status?.run, status?.state, status?.seen]);
    try {
      if (status?.seen && now !== had) {
        fill("finds", (await (await get("finds.json")).json()).map(findItem));
        had = now;
      }
    } catch {
      // The state already says so.
    }
    await pause(size < 2 ? 6000 : 1000);
  }
}

element("pause").onclick = () =>
  get(status.state === "paused" ? "play" : "pause", { method: "POST", headers: { "X-Rsedge": "1" } });
setInterval(showState, 200);
followStatus();
followPictures();
followFinds();
