import { byId, counted, element, pageLink, pause, percent } from "./common.js";
import { read, start } from "./gateway.js";

const PAGE = 60, MOST = 1000, REFRESH_MS = 3000;
const session = await start("reader");
let limit = PAGE, latest = 0, shown = "";

function tile(board) {
  const size = `${counted(board.entities, "entity", "entities")} · ${counted(board.events, "event")}`;
  const doubt = board.doubt === null || board.entities < 2 ? "Open" : `${percent(board.doubt)} doubt`;
  const mayVote = session.roles.includes("voter") && !board.settled;
  return element(
    "li", { className: "panel" },
    element("h2", {}, element("a", { href: pageLink("board", board.board), dir: "auto" }, board.board)),
    element("p", { className: "quiet" }, size),
    element(
      "footer", {},
      element("span", { className: board.settled ? "badge good" : "badge" }, board.settled ? `Settled: ${board.reason}` : doubt),
      mayVote && element("a", { href: pageLink("vote", board.board), ariaLabel: `Vote on ${board.board}` }, "Vote"),
    ),
  );
}

async function refresh() {
  const search = byId("search").value.trim(), turn = ++latest;
  const found = await read("/v1/boards", { query: { search, limit } });
  const content = JSON.stringify([search, found]);
  if (turn !== latest || content === shown) return;
  shown = content;
  byId("boards").replaceChildren(...found.boards.map(tile));
  byId("count").textContent = counted(found.total, search ? "match" : "board", search ? "matches" : "boards");
  byId("more").hidden = found.total <= limit || limit === MOST;
  byId("empty").hidden = found.total > 0 || search !== "";
}

byId("example").textContent = `curl ${location.origin}/v1/events -d \\
  '{"type": "comparison", "board": "snacks", "a": "fig", "b": "nut", "outcome": "a"}'`;
byId("search").oninput = () => { limit = PAGE; refresh(); };
byId("more").onclick = () => { limit = Math.min(limit + PAGE, MOST); refresh(); };
await refresh();
for (;;) {
  await pause(REFRESH_MS);
  // Drawing the list again would take the keyboard's place in it.
  if (!document.hidden && !byId("boards").contains(document.activeElement)) await refresh();
}
