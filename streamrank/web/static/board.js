import { board, boardPath, byId, counted, element, label, pageLink, pause, percent, read, start, whole } from "./common.js";
import { drawHistory } from "./history.js";
import { figure, showRecord } from "./record.js";
import { drawTable } from "./table.js";

const PAGE = 100, MOST = 10000, HISTORY_MS = 5000;
const REASONS = { proven: "proven", finished: "finished", budget: "budget spent" };
if (!board) location.replace("/");
const session = await start("reader");
const cards = new Map();
const cardOf = (entity) => cards.get(entity) ?? { entity };
let stream, latest, drawing = false, limit = 0, wanted = false;

function follow() {
  stream?.close();
  // A browser allows a site only six connections, so a hidden tab gives its own up.
  if (document.hidden) return;
  stream = new EventSource(boardPath("updates"));
  stream.onopen = () => latest || showState("Waiting", "");
  stream.onmessage = ({ data }) => { latest = JSON.parse(data); draw(); };
  stream.onerror = () => {
    showState("Reconnecting", "bad");
    if (stream.readyState === EventSource.CLOSED) setTimeout(follow, 2000);
  };
}

function showState(text, kind) {
  if (byId("state").textContent !== text) Object.assign(byId("state"), { textContent: text, className: `badge ${kind}` });
}

/** Updates that come while it fetches are drawn as one. */
async function draw() {
  wanted = true;
  if (drawing) return;
  drawing = true;
  try {
    while (wanted) {
      wanted = false;
      const query = limit ? { limit } : {};
      const ranking = limit ? await read(boardPath("ranking"), { query }) : latest;
      if (ranking.entries.some(({ entity }) => !cards.has(entity))) {
        for (const card of await read(boardPath("entities"), { query })) cards.set(card.entity, card);
      }
      drawHeading(ranking);
      drawTable(ranking, cardOf, showRecord);
      byId("more").hidden = ranking.entries.length >= Math.min(ranking.entities, MOST);
    }
  } finally {
    drawing = false;
  }
}

function proof({ proven, reason, settings }) {
  const confidence = `at ${percent(settings.confidence)} confidence`;
  if (reason === "proven") return [settings.top_k ? `Top ${settings.top_k}` : "The order", confidence];
  if (proven.length || settings.strategy === "certify") return [counted(proven.length, "pair"), confidence];
  return ["None", "ratings are estimates"];
}

function drawHeading(ranking) {
  const { settings } = ranking, hasDoubt = ranking.doubt !== null && ranking.entities > 1;
  const model = settings.model === "elo" ? "Elo" : "Bradley-Terry";
  byId("method").textContent = `${model} ratings · ${settings.strategy} strategy · as of ${new Date(ranking.as_of).toLocaleString()}`;
  showState(ranking.settled ? `Settled: ${REASONS[ranking.reason]}` : "Live", "good");
  byId("published").hidden = false;
  byId("figures").replaceChildren(
    figure("Entities", whole(ranking.entities), ranking.components > 1 ? `in ${whole(ranking.components)} unlinked groups` : "on one scale"),
    figure("Events", whole(ranking.events), `to offset ${whole(ranking.offset)}`),
    figure("Doubt", hasDoubt ? percent(ranking.doubt) : "–", "of pairs out of order"),
    figure("Proven", ...proof(ranking)),
  );
  const cycle = ranking.cycle.map((entity) => label(cardOf(entity)));
  const remarks = [
    ranking.error && `This board could not be ranked: ${ranking.error}`,
    ranking.components > 1 && "No votes link the groups yet, so ratings in different groups cannot be compared.",
    cycle.length && `A proven cycle, so no true order exists: ${[...cycle, cycle[0]].join(" beats ")}.`,
    ranking.note,
  ];
  byId("remarks").replaceChildren(...remarks.filter(Boolean).map((remark) => element("li", {}, remark)));
}

async function followHistory() {
  for (let drawn = -1; ; await pause(drawn < 0 ? 200 : HISTORY_MS)) {
    if (!latest || document.hidden || latest.offset === drawn) continue;
    try {
      const samples = await read(boardPath("history"), { tries: 1 });
      drawHistory(byId("history"), samples, cardOf);
      drawn = samples.at(-1)?.offset ?? latest.offset;
    } catch (error) {
      byId("history").replaceChildren(element("p", { className: "quiet" }, error.message));
      await pause(12 * HISTORY_MS);
    }
  }
}

byId("name").textContent = board;
document.title = `${board} · streamrank`;
Object.assign(byId("vote"), { href: pageLink("vote", board), hidden: !session.roles.includes("voter") });
byId("more").onclick = () => { limit = Math.min(byId("entries").children.length + PAGE, MOST); draw(); };
document.addEventListener("visibilitychange", follow);
follow();
followHistory();
