// One entity's record, in a dialog.
import { board, boardPath, byId, element, label, pageLink, parameter, percent, whole } from "./common.js";
import { read } from "./gateway.js";
import { claimOf } from "./proof.js";
import { keepCurrent } from "./replayed.js";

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

function explained({ a, judges, confidence, names }, ranking) {
  const { entry, record } = a, results = ({ wins, losses, ties }) => [wins, losses, ties].map(whole);
  const nameOf = (entity) => (Object.hasOwn(names, entity) ? names[entity] : entity);
  const signed = (points) => points.toLocaleString("en", { signDisplay: "exceptZero", maximumFractionDigits: 0 });
  const interval = entry.low === null ? "Elo" : `${Math.round(entry.low)} to ${Math.round(entry.high)} at ${percent(confidence)}`;
  const claim = ranking.reason === "proven" && claimOf(ranking), mark = claim && claim.markOf(entry);
  const ranks = a.best_rank === a.worst_rank ? `at ${percent(confidence)} confidence` : `could be ${whole(a.best_rank)} to ${whole(a.worst_rank)}`;
  const pairs = (words, entities) => entities.length > 0 && `${words} ${entities.map(nameOf).join(", ")}.`;
  const proof = [claim && claim.legend, pairs("Proven to beat", a.proven_over), pairs("Proven to lose to", a.proven_under)].filter(Boolean);
  return [
    element(
      "dl", { className: "figures" },
      figure("Rank", whole(entry.rank), mark || ranks),
      figure("Rating", String(Math.round(entry.rating)), interval),
      figure("Record", results(record).join("–"), "won, lost, tied"),
    ),
    proof.length > 0 && element("p", { className: "proof" }, proof.join(" ")),
    table("Met most often", ["Opponent", "Won", "Lost", "Tied"], a.opponents.map((each) => [nameOf(each.opponent), ...results(each)])),
    table("Judges who moved it most", ["Judge", "Votes", "Points"],
      judges.map((each) => [each.judge ?? "(unnamed)", whole(each.votes), signed(each.points)])),
  ].filter(Boolean);
}

export async function showRecord(card, latest) {
  const query = { entity: card.entity, view: parameter("view") };
  const details = element("div"), mark = element("p", { className: "quiet age", role: "status" }), body = element("div");
  const describe = ({ image_urls: images, description, ...named }) => {
    byId("record-name").textContent = label(named);
    details.replaceChildren(...[images?.[0] && element("img", { src: images[0], alt: "" }), description && element("p", { dir: "auto" }, description)].filter(Boolean));
  };
  const draw = (record) => {
    body.replaceChildren(...explained(record, latest()));
    return record;
  };
  describe(card);
  byId("record-body").replaceChildren(details, mark, body, element("a", { href: pageLink("board", board, query) }, "Link to this entity"));
  byId("record").onclose = () => byId("record").open || mark.remove();
  byId("record").showModal();
  keepCurrent({ leaf: "record", query, latest, draw, mark });
  const [current] = await read(boardPath("entities"), { query: { entity: card.entity } });
  if (current && mark.isConnected) describe(current);
}
