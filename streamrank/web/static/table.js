// The ranking's table. An entity keeps its row, so that its bar glides and the keyboard keeps its place.
import { byId, element, label, percent, whole } from "./common.js";

let rows = new Map();

function newRow() {
  const row = {
    rank: element("td", { className: "rank" }),
    button: element("button"),
    rating: element("td", { className: "number rating" }),
    range: element("div", { className: "range" }),
    point: element("div", { className: "point" }),
    votes: element("td", { className: "number votes" }),
  };
  row.track = element("div", { className: "track", role: "img" }, row.range, row.point);
  row.tr = element(
    "tr", {},
    row.rank, element("th", { scope: "row", className: "entity" }, row.button), row.rating,
    element("td", { className: "interval" }, row.track), row.votes,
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
    ...badges.map(([className, text, title]) => element("span", { className, title }, text)),
  );
}

export function drawTable({ entries, proven, components, settings }, cardOf, open) {
  const least = Math.min(...entries.map((entry) => entry.low ?? entry.rating));
  const most = Math.max(...entries.map((entry) => entry.high ?? entry.rating));
  const place = (rating) => (most > least ? (100 * (rating - least)) / (most - least) : 50);
  const provenPairs = new Set(proven.map((pair) => JSON.stringify(pair)));
  const groups = new Map([...new Set(entries.map((entry) => entry.component))].map((id, index) => [id, index + 1]));
  const body = byId("entries"), focused = document.activeElement, kept = new Map();
  byId("scale").textContent = settings.model === "elo" ? "Spread" : `${percent(settings.confidence)} interval`;
  entries.forEach((entry, index) => {
    const row = rows.get(entry.entity) ?? newRow(), card = { ...cardOf(entry.entity), name: entry.name };
    const low = entry.low ?? entry.rating, high = entry.high ?? entry.rating;
    const beatsNext = provenPairs.has(JSON.stringify([entry.entity, entries[index + 1]?.entity]));
    kept.set(entry.entity, row);
    drawName(row, card, [
      ...(beatsNext ? [["badge good", "proven", "Proven to beat the next entity"]] : []),
      ...(components > 1 ? [["badge", `group ${groups.get(entry.component)}`, "Comparable only within its group"]] : []),
    ]);
    row.button.onclick = () => open(card, cardOf);
    row.rank.textContent = entry.rank;
    row.rating.textContent = Math.round(entry.rating);
    row.votes.textContent = whole(entry.comparisons);
    row.track.ariaLabel = row.track.title = entry.low === null ? "No interval" : `${Math.round(low)} to ${Math.round(high)}`;
    Object.assign(row.range.style, { left: `${place(low)}%`, width: `${place(high) - place(low)}%` });
    row.point.style.left = `${place(entry.rating)}%`;
    if (body.children[index] !== row.tr) body.insertBefore(row.tr, body.children[index] ?? null);
  });
  while (body.children.length > entries.length) body.lastChild.remove();
  rows = kept;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}
