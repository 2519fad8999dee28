// One camera, live: its view under a heat map, and a close-up of one chip.

import { api } from "./api.js";
import { fill, html, idleMs, liveList, sleep, svg } from "./dom.js";
import { cameraHeading } from "./heading.js";
import { asShown, cardOf } from "./incident-card.js";
import { LIVE_LIMIT_S, overlay, zoneLabel, zoneShape } from "./pictures.js";
import { figure, sentence } from "./words.js";

const LOOK_MS = 1000, RETRY_MS = 3000;
const IDLE_MS = 10 * 60000; // a forgotten tab must not drain a metered link
const NARROW_PX = 300; // what fits beside the view
const HEAT = [[0.2, [70, 130, 255, 0]], [0.5, [70, 130, 255, 90]], [1, [255, 190, 0, 130]], [2, [255, 50, 50, 150]]];
const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function cameraView({ name: device, signal }) {
  let view = null, chip = null, trend = [], paused = false;
  const opened = Date.now();
  const heading = cameraHeading(device, "Live");
  const picture = html("img", { alt: "The camera's view", hidden: true }), blank = html("div.blank");
  const heat = html("canvas"), marks = svg("g"), zones = svg("g"), labels = svg("svg.overlay");
  const heatMap = svg("foreignObject", heat);
  const chips = svg("svg.overlay", heatMap, marks);
  const message = html("p.message", "Asking for a picture…"), highest = html("span");
  const stage = html("div.stage.pickable", { tabindex: 0, onclick: pick, onkeydown: step, "aria-label": "The view. Arrow keys choose a chip." },
    blank, picture, chips, overlay(zones), labels, message);
  const pause = html("button", { onclick: () => setPaused(!paused) }, "Pause");
  const showHeat = html("input", { type: "checkbox", checked: true, onchange: () => chips.classList.toggle("cool") });
  const pixels = html("img", { alt: "The chip at full resolution" }), porthole = html("div.pixels", { hidden: true, tabindex: 0 }, pixels);
  const readings = html("div", html("p.empty", "Click a chip to see it at full resolution, with a figure for focusing."));
  const closeUp = html("div.close-up", porthole, readings), split = html("div.split");
  const recent = html("div.alerts"), showRecent = liveList(recent, cardOf);

  function setPaused(value) {
    paused = value;
    pause.textContent = paused ? "Resume" : "Pause";
    say(paused && "Paused");
  }

  function say(text) {
    message.hidden = !text;
    split.classList.toggle("frozen", Boolean(text) && !paused);
    fill(message, text);
  }

  function pick(click) {
    if (!view) return;
    const { left, top, width, height } = stage.getBoundingClientRect();
    const place = [(click.clientX - left) / width, (click.clientY - top) / height];
    choose(place.map((share, axis) => Math.floor(share * view.frame_size[axis] / view.chip_size[axis])));
  }

  function step(press) {
    if (!view || !STEPS[press.key]) return;
    press.preventDefault();
    choose((chip ?? [0, 0]).map((index, axis) => index + STEPS[press.key][axis]));
  }

  function choose(place) {
    chip = place.map((index, axis) => Math.max(0, Math.min(index, Math.ceil(view.frame_size[axis] / view.chip_size[axis]) - 1)));
    trend = [];
    closeUp.classList.add("waiting");
    setPaused(false);
    showView();
  }

  function showView() {
    const { scores, chip_size: [width, height], frame_size, threshold } = view;
    const outline = (kind, [column, row]) => svg(`rect.${kind}`, { x: column * width, y: row * height, width, height });
    const over = scores.flatMap((row, y) => row.flatMap((score, x) => (score > threshold ? [[x, y]] : [])));
    picture.src = `data:image/jpeg;base64,${view.jpeg}`;
    stage.style.setProperty("--aspect", frame_size.join("/"));
    [picture.hidden, blank.hidden] = [false, true];
    chips.setAttribute("viewBox", `0 0 ${frame_size.join(" ")}`);
    paintHeat(heat, view);
    heatMap.setAttribute("width", heat.width * width);
    heatMap.setAttribute("height", heat.height * height);
    const [columns, rows] = [heat.width, heat.height].map((length) => Array.from({ length }, (_, index) => index));
    const lines = [...columns.map((x) => `M${x * width} 0V${frame_size[1]}`), ...rows.map((y) => `M0 ${y * height}H${frame_size[0]}`)];
    fill(marks, svg("path.grid", { d: lines.join("") }), over.slice(0, 500).map((place) => outline("over", place)), chip && outline("chosen", chip));
    const top = scores.flat().reduce((most, score) => Math.max(most, score ?? 0), 0);
    fill(highest, scores.length ? ["Highest ", html("strong", figure(top)), `, threshold ${figure(threshold)}`] : "Too many chips to map");
  }

  function showCloseUp({ jpeg, box: [x, y, width, height], sharpness }) {
    if (sharpness != null) trend.push(sharpness);
    const best = Math.max(...trend), score = view.scores[chip[1]]?.[chip[0]];
    const line = trend.slice(-60).map((value, index) => `${index},${1.05 - value / (best || 1)}`).join(" ");
    closeUp.classList.remove("waiting");
    // Never shrunk, and enlarged only by whole numbers. What does not fit is scrolled to.
    split.classList.toggle("wide", width > NARROW_PX);
    porthole.hidden = false;
    const zoom = width > NARROW_PX ? 1 : Math.max(1, Math.floor(porthole.clientWidth / width));
    Object.assign(pixels, { src: `data:image/jpeg;base64,${jpeg}`, width: zoom * width, height: zoom * height });
    fill(readings,
      html("p", html("strong", `Chip ${chip.join(", ")}`), score != null && ` scores ${figure(score)}`),
      html("p.note", `${width}×${height} pixels at ${x}, ${y}`),
      sharpness != null && [
        html("p.sharpness", "Sharpness ", html("strong", figure(sharpness)), html("span.note", ` best ${figure(best)}`)),
        svg("svg.trend", { viewBox: "0 0 59 1.1", preserveAspectRatio: "none" }, svg("polyline", { points: line })),
        html("p.note", "Turn the lens until this peaks."),
      ]);
  }

  async function watch() {
    for (let turn = 0; !signal.aborted; turn++) {
      if (Math.min(idleMs(), Date.now() - opened) > IDLE_MS) setPaused(true);
      const pace = sleep(LOOK_MS), wanted = turn % 3 ? chip : null;
      try {
        const reply = !paused && !document.hidden && await api(`cameras/${device}/picture`, { chip: wanted }, { signal, limitS: LIVE_LIMIT_S });
        if (reply && !wanted) view = reply, showView();
        else if (reply && wanted === chip) showCloseUp(reply);
        if (reply && !paused) say(null);
      } catch (error) {
        say(sentence(error.message));
        await sleep(RETRY_MS);
      }
      await pace;
    }
  }

  watch();
  const legend = html("span.legend", "quiet", html("span.ramp"), "twice the threshold");
  return {
    element: [
      heading.element,
      fill(split,
        html("div", stage, html("p.tools", html("label.check", showHeat, "Heat map"), legend, highest, pause)),
        html("aside", closeUp)),
      recent,
    ],
    async cameras() {
      await heading.load();
      const inForce = Object.entries(await api(`cameras/${device}/zones`));
      fill(zones, inForce.map(([, zone]) => zoneShape(zone)));
      fill(labels, inForce.map(([name, zone]) => zoneLabel(name, zone)));
    },
    history: async () => showRecent((await api(`incidents?device=${device}&certain=true&limit=3`)).map((item) => asShown(item))),
  };
}

/** One pixel for each chip, coloured by its strength: 0 at rest and 1 at the threshold. */
function paintHeat(canvas, { scores, threshold, resting }) {
  [canvas.width, canvas.height] = [scores[0]?.length || 1, scores.length || 1];
  const colours = scores.flat().flatMap((score) => {
    const strength = score == null ? 0 : (score - resting) / (threshold - resting);
    const next = HEAT.findIndex(([stop]) => strength < stop);
    if (next <= 0) return HEAT.at(next)[1];
    const [[from, low], [to, high]] = HEAT.slice(next - 1);
    return low.map((value, channel) => value + (high[channel] - value) * (strength - from) / (to - from));
  });
  const image = new ImageData(canvas.width, canvas.height);
  image.data.set(colours.slice(0, image.data.length));
  canvas.getContext("2d").putImageData(image, 0, 0);
}
