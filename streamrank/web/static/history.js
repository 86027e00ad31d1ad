// The leaders' ratings against the count of events.
import { element, label, roundTicks, whole } from "./common.js";

const COLOURS = ["#6d64f0", "#e8833a", "#1fa37a", "#e0508f", "#2f9fd8", "#b39a12", "#a566d9", "#85859a"];
const WIDTH = 310, HEIGHT = 230, LEFT = 36, TOP = 8, BOTTOM = 208;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function drawHistory(holder, samples) {
  const counts = samples.map((sample) => sample.events), ratings = samples.map((sample) => sample.rating);
  const first = Math.min(...counts), last = Math.max(...counts);
  if (!(last > first)) return holder.replaceChildren(element("p", { className: "quiet" }, "Too few events yet."));
  const ticks = roundTicks(Math.min(...ratings), Math.max(...ratings), 5);
  const x = (count) => LEFT + ((WIDTH - LEFT - 2) * (count - first)) / (last - first);
  const y = (rating) => BOTTOM - ((BOTTOM - TOP) * (rating - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const names = new Map(samples.map((sample) => [sample.entity, label(sample)])), leaders = [...names.keys()];
  const course = (entity, index) => shape(
    "polyline",
    { stroke: COLOURS[index], points: samples.filter((s) => s.entity === entity).map((s) => `${x(s.events)},${y(s.rating)}`).join(" ") },
    shape("title", {}, names.get(entity)),
  );
  const chart = shape(
    "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The leaders' ratings over time" },
    ...ticks.flatMap((tick) => [
      shape("line", { x1: LEFT, x2: WIDTH, y1: y(tick), y2: y(tick) }),
      shape("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, tick),
    ]),
    shape("text", { x: LEFT, y: HEIGHT - 4 }, whole(first)),
    shape("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, `${whole(last)} events`),
    ...leaders.map(course).reverse(),
  );
  const key = (entity, index) => element("li", {}, element("span", { style: `background: ${COLOURS[index]}` }), names.get(entity));
  holder.replaceChildren(chart, element("ul", {}, ...leaders.map(key)));
}
