import { Bell, board, boardPath, byId, element, label, pageLink, parameter, pause, percent, queryOf, say, whole } from "./common.js";
import { read, Refusal, start } from "./gateway.js";
import { drawHistory } from "./history.js";
import { claimOf } from "./proof.js";
import { figure, showRecord } from "./record.js";
import { keepCurrent } from "./replayed.js";
import { drawTable } from "./table.js";

const PAGE = 100, MOST = 10000, ROWS_ABOVE = 5, SILENCE_MS = 8000, RECONNECT_MS = 1500, TYPING_MS = 200, PAGING_S = 20;
// After drawing, the page rests this many times as long as that took.
const REST = 3;
const REASONS = { proven: "proven", finished: "finished", budget: "budget spent" };
if (!board) location.replace("/");
const session = await start("reader");
const view = parameter("view"), cards = new Map(), toDraw = new Bell();
const cardOf = (entity) => cards.get(entity) ?? { entity };
// `stretch` is the part of the ranking on show; null until the address has been read.
let stream, timer, latest, stretch, isBehind = false, isConnected = false;

/** The gateway sends its status every few seconds, so silence means that the connection is gone. */
function follow() {
  const within = (milliseconds, act) => {
    clearTimeout(timer);
    timer = setTimeout(act, milliseconds);
  };
  const lost = async () => {
    stream.close();
    clearTimeout(timer);
    isConnected = false;
    drawState();
    // A stream does not say why it failed. A plain call finds a changed token, or a gateway with too many viewers.
    await read(boardPath("ranking"), { query: { view } }).then(take, showRefusal);
    within(RECONNECT_MS, follow);
  };
  stream?.close();
  clearTimeout(timer);
  // A browser allows a site only six connections, so a hidden tab gives its own up.
  if (document.hidden) return;
  stream = new EventSource(`${boardPath("updates")}?${queryOf({ view, status: true })}`);
  stream.onmessage = ({ data }) => take(JSON.parse(data));
  stream.onerror = lost;
  stream.addEventListener("status", ({ data }) => {
    [isConnected, isBehind] = [true, JSON.parse(data).behind];
    within(SILENCE_MS, lost);
    drawState();
  });
  within(SILENCE_MS, lost);
}

function take(ranking) {
  latest = ranking;
  toDraw.ring();
}

/** The board or the view is gone, or never was. */
function showRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  byId("published").hidden = true;
  say("method", `Nothing to show: ${error.message}.`);
  say("state", "Waiting");
}

function drawState() {
  const [text, kind] = !isConnected ? ["Reconnecting", "bad"] : isBehind ? ["Behind", "bad"] : !latest ? ["Waiting", ""]
    : [latest.settled ? `Settled: ${REASONS[latest.reason]}` : "Live", "good"];
  say("state", text);
  byId("state").className = `badge ${kind}`;
  say("behind", isConnected && isBehind && "The log holds newer events than this ranking. The worker is stopped or catching up.");
  if (latest || !isConnected) return;
  say("method", isBehind ? "Nothing is published for this board yet." : "There is no such board. If it is made later, it opens here.");
}

/** The address says what to show: `search`, or the rows around a `rank` or an `entity`. */
async function stretchOfAddress() {
  const search = parameter("search"), entity = parameter("entity");
  const [found] = entity ? (await read(boardPath("ranking"), { query: { view, entity }, wait: PAGING_S })).entries : [];
  const rank = Math.min(found?.rank ?? (parseInt(parameter("rank")) || 0), latest.entities);
  const target = (entry) => (entity ? entry.entity === entity : entry.rank === rank);
  const lacking = entity && !found && `This ranking has no entity “${entity}”.`;
  return { search, skip: Math.max(rank - 1 - ROWS_ABOVE, 0), limit: search || rank ? PAGE : 0, target, lacking, isNew: true };
}

/** Updates that come while it fetches are drawn as one. */
async function keepDrawing() {
  for (;;) {
    await toDraw.wait();
    if (latest) await fetchAndDraw().catch(showRefusal);
  }
}

async function fetchAndDraw() {
  const address = location.search, shown = stretch ?? (await stretchOfAddress());
  if (address !== location.search) return;
  stretch = shown;
  const { search, skip, limit } = shown, options = { query: { view, search, skip, limit }, wait: PAGING_S };
  const ranking = limit ? await read(boardPath("ranking"), options) : { ...latest, entries: latest.entries.slice(0, latest.settings.published_entries) };
  if (ranking.entries.some(({ entity }) => !cards.has(entity))) {
    for (const card of await read(boardPath("entities"), options)) cards.set(card.entity, card);
  }
  if (stretch !== shown) return;
  const began = performance.now();
  draw(ranking);
  // Behind a proxy, the rows may have come from a gateway that trails the stream's.
  const trails = ranking.offset < latest.offset;
  if (trails) toDraw.ring();
  await pause(REST * (performance.now() - began) + (trails ? TYPING_MS : 0));
}

function draw(ranking) {
  const { entries } = ranking, { search, skip, limit, target, lacking } = stretch, claim = claimOf(ranking);
  drawState();
  drawHeading(ranking, claim);
  drawTable(ranking, { cardOf, markOf: claim.markOf, target, open: (card) => showRecord(card, () => latest) });
  say("nothing", lacking || (search && !entries.length && `No entity matches “${search}”.`));
  byId("earlier").hidden = !skip;
  byId("more").hidden = entries.length < limit || skip + entries.length >= ranking.entities;
  if (stretch.isNew) document.querySelector(".target")?.scrollIntoView({ block: "center" });
  stretch.isNew = false;
}

function drawHeading(ranking, claim) {
  const { settings } = ranking, hasDoubt = ranking.doubt !== null && ranking.entities > 1;
  const model = settings.model === "elo" ? "Elo" : "Bradley-Terry";
  say("method", `${model} ratings · ${settings.strategy} strategy · as of ${new Date(ranking.as_of).toLocaleString()}`);
  byId("published").hidden = false;
  byId("figures").replaceChildren(
    figure("Entities", whole(ranking.entities), ranking.components > 1 ? `in ${whole(ranking.components)} unlinked groups` : "on one scale"),
    figure("Events", whole(ranking.events), `to offset ${whole(ranking.offset)}`),
    figure("Doubt", hasDoubt ? percent(ranking.doubt) : "–", "of pairs out of order"),
    figure("Proven", claim.headline, claim.note),
  );
  const cycle = ranking.cycle.map((entity) => label(latest.entries.find((entry) => entry.entity === entity) ?? cardOf(entity)));
  const controls = Object.keys(ranking.controls);
  const remarks = [
    ranking.error && `This board could not be ranked: ${ranking.error}`,
    ranking.components > 1 && "No votes link the groups yet, so ratings in different groups cannot be compared.",
    cycle.length && `A proven cycle, so no true order exists: ${[...cycle, cycle[0]].join(" beats ")}.`,
    !ranking.converged && "The fit did not converge, so these ratings may be far off.",
    controls.length && `The ratings are as if ${controls.join(" and ")} were the same on both sides.`,
    ranking.reason !== "proven" && ranking.note,
  ];
  byId("remarks").replaceChildren(...remarks.filter(Boolean).map((remark) => element("li", {}, remark)));
  byId("legend").replaceChildren(...(claim.legend ? [element("span", { className: "badge good" }, claim.mark), ` ${claim.legend}`] : []));
  drawTabs(Object.keys(settings.views));
}

function drawTabs(views) {
  const tabs = byId("views"), content = JSON.stringify(views);
  if (tabs.dataset.views === content) return;
  tabs.dataset.views = content;
  tabs.hidden = !views.length;
  tabs.replaceChildren(...["", ...views].map((name) => element(
    "a", { href: pageLink("board", board, { view: name }), ariaCurrent: name === view ? "page" : null }, name || "All votes",
  )));
}

/** The address is the link to share. */
function go(where) {
  history.replaceState(null, "", pageLink("board", board, { view, ...where }));
  stretch = null;
  toDraw.ring();
}

function widen(above, below) {
  if (!stretch) return;
  const limit = byId("entries").children.length + above + below, beyond = Math.max(limit - MOST, 0);
  stretch = { ...stretch, skip: stretch.skip - above + (below && beyond), limit: limit - beyond };
  toDraw.ring();
}

async function followHistory() {
  while (!latest) await pause(TYPING_MS);
  const draw = (samples) => {
    drawHistory(byId("history"), samples);
    return samples.reduce((last, sample) => (sample.offset > last.offset ? sample : last), samples[0] ?? latest);
  };
  await keepCurrent({ leaf: "history", query: { view }, latest: () => latest, draw, mark: byId("history-age") });
}

let typing;
byId("name").textContent = board;
document.title = `${board} · streamrank`;
Object.assign(byId("vote"), { href: pageLink("vote", board), hidden: !session.roles.includes("voter") });
Object.assign(byId("search"), { value: parameter("search") }).oninput = ({ target }) => {
  clearTimeout(typing);
  byId("rank").value = "";
  typing = setTimeout(go, TYPING_MS, { search: target.value.trim() });
};
byId("rank").value = parameter("rank");
byId("jump").onsubmit = (event) => {
  event.preventDefault();
  clearTimeout(typing);
  byId("search").value = "";
  go({ rank: byId("rank").value });
};
byId("more").onclick = () => widen(0, PAGE);
byId("earlier").onclick = () => widen(Math.min(stretch?.skip, PAGE), 0);
document.addEventListener("visibilitychange", follow);
follow();
keepDrawing();
followHistory();
