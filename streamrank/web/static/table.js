// The ranking's table. An entity keeps its row, so that its bar glides and the keyboard keeps its place.
import { byId, element, label, percent, roundTicks, whole } from "./common.js";

const AXIS_STEPS = 6, MARGIN = 5;
let rows = new Map();

const span = (from, to) => (from === to ? from : `${from}${from.startsWith("-") ? " to " : "–"}${to}`);

function newRow() {
  const cell = (className) => element("td", { className });
  const row = {
    rank: cell("rank"), button: element("button"), ranks: cell("number ranks"), rating: cell("number rating"),
    bounds: cell("number bounds"), votes: cell("number votes"),
    range: element("div", { className: "range" }), point: element("div", { className: "point" }),
  };
  row.tr = element(
    "tr", {},
    row.rank, element("th", { scope: "row", className: "entity" }, row.button), row.ranks, row.rating, row.bounds,
    element("td", { className: "interval", ariaHidden: "true" }, element("div", { className: "track" }, row.range, row.point)),
    row.votes,
  );
  return row;
}

function drawName(row, card, badges) {
  const [src] = card.image_urls ?? [], content = JSON.stringify([label(card), src, badges]);
  if (content === row.content) return;
  row.content = content;
  row.button.replaceChildren(
    ...(src ? [element("img", { src, alt: "", loading: "lazy" })] : []),
    element("bdi", { title: label(card) }, label(card)),
    ...badges.map(([className, text, title = ""]) => element("span", { className, title }, text)),
  );
}

/** Gives the place of a rating on the axis, in percent. */
function drawAxis(entries) {
  if (!entries.length) return byId("axis").replaceChildren();
  const least = Math.min(...entries.map((entry) => entry.low ?? entry.rating)) - MARGIN;
  const most = Math.max(...entries.map((entry) => entry.high ?? entry.rating)) + MARGIN;
  const place = (rating) => (100 * (rating - least)) / (most - least);
  const ticks = roundTicks(least, most, AXIS_STEPS).filter((tick) => least <= tick && tick <= most);
  const line = (at) => `transparent ${at}%, var(--line) 0 calc(${at}% + 1px), transparent 0`;
  byId("axis").replaceChildren(...ticks.map((tick) => element("span", { style: `left: ${place(tick)}%` }, String(tick))));
  byId("entries").style.setProperty("--grid", `linear-gradient(90deg, ${ticks.map(place).map(line)})`);
  return place;
}

export function drawTable({ entries, components, settings }, { cardOf, markOf, open, target }) {
  const place = drawAxis(entries), body = byId("entries"), focused = document.activeElement, kept = new Map();
  byId("scale").textContent = settings.model === "elo" ? "" : `${percent(settings.confidence)} interval`;
  let following = body.firstChild;
  for (const entry of entries) {
    const row = rows.get(entry.entity) ?? newRow(), card = { ...cardOf(entry.entity), name: entry.name };
    const low = entry.low ?? entry.rating, high = entry.high ?? entry.rating, mark = markOf(entry);
    kept.set(entry.entity, row);
    drawName(row, card, [
      ...(mark ? [["badge good", mark]] : []),
      ...(components > 1 ? [["badge", `group ${entry.component + 1}`, "Comparable only within its group"]] : []),
    ]);
    row.button.onclick = () => open(card);
    row.tr.classList.toggle("target", target(entry));
    row.rank.classList.toggle("leader", entry.rank <= 3);
    row.rank.textContent = entry.rank;
    row.ranks.textContent = entry.best_rank ? span(String(entry.best_rank), String(entry.worst_rank)) : "";
    row.rating.textContent = Math.round(entry.rating);
    row.bounds.textContent = entry.low === null ? "" : span(String(Math.round(low)), String(Math.round(high)));
    row.votes.textContent = whole(entry.comparisons);
    Object.assign(row.range.style, { left: `${place(low)}%`, width: `${place(high) - place(low)}%` });
    row.point.style.left = `${place(entry.rating)}%`;
    if (row.tr === following) following = following.nextSibling;
    else body.insertBefore(row.tr, following);
  }
  for (const [entity, row] of rows) if (!kept.has(entity)) row.tr.remove();
  rows = kept;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}
