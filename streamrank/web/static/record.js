// One entity's record, in a dialog.
import { boardPath, byId, element, label, percent, read, whole } from "./common.js";

export function figure(name, value, note) {
  return element(
    "div", { className: "panel" },
    element("dt", {}, name),
    element("dd", {}, element("strong", {}, value), element("span", { className: "quiet" }, note)),
  );
}

function table(caption, [first, ...others], rows) {
  const line = (cell, scope, head, cells) => element(
    "tr", {}, element("th", { scope, dir: "auto" }, head), ...cells.map((text) => element(cell, { className: "number" }, text)),
  );
  return rows.length > 0 && element(
    "table", {},
    element("caption", {}, caption),
    element("thead", {}, line("th", "col", first, others)),
    element("tbody", {}, ...rows.map(([head, ...cells]) => line("td", "row", head, cells))),
  );
}

function explained({ a, judges, confidence }, cardOf) {
  const { entry, record } = a, results = ({ wins, losses, ties }) => [wins, losses, ties].map(whole);
  const signed = (points) => points.toLocaleString("en", { signDisplay: "exceptZero", maximumFractionDigits: 0 });
  const interval = entry.low === null ? "Elo" : `${Math.round(entry.low)} to ${Math.round(entry.high)} at ${percent(confidence)}`;
  return element(
    "div", {},
    element(
      "dl", { className: "figures" },
      figure("Rank", whole(entry.rank), `could be ${whole(a.best_rank)} to ${whole(a.worst_rank)}`),
      figure("Rating", String(Math.round(entry.rating)), interval),
      figure("Record", results(record).join("–"), "won, lost, tied"),
    ),
    table("Met most often", ["Opponent", "Won", "Lost", "Tied"],
      a.opponents.map((each) => [label(cardOf(each.opponent)), ...results(each)])),
    table("Judges who moved it most", ["Judge", "Votes", "Points"],
      judges.map((each) => [each.judge ?? "(unnamed)", whole(each.votes), signed(each.points)])),
  );
}

export async function showRecord(card, cardOf) {
  const [src] = card.image_urls ?? [], waiting = element("p", { className: "quiet" }, "Replaying the log…");
  byId("record-name").textContent = label(card);
  byId("record-body").replaceChildren(
    ...[src && element("img", { src, alt: "" }), card.description && element("p", { dir: "auto" }, card.description), waiting].filter(Boolean),
  );
  byId("record").showModal();
  try {
    waiting.replaceWith(explained(await read(boardPath("record"), { query: { entity: card.entity }, tries: 3 }), cardOf));
  } catch (error) {
    waiting.textContent = error.message;
  }
}
