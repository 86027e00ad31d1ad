import { Ballot } from "./ballot.js";
import { board, byId, counted, element, label, pageLink, start } from "./common.js";

const DOUBLE_TAP_MS = 300, LONG_TEXT = 120;
if (!board) location.replace("/");
const session = await start("voter");
// An admin may name any judge, so the browser keeps one of its own.
const judge = session.judge ?? (localStorage.judge ??= `browser-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`);
const ballot = new Ballot(judge, draw);
let onShow, shownAt = 0;

function card(entity, place, all) {
  const key = all.length === 2 ? "←→"[place] : place < 9 && String(place + 1);
  const text = (kind, words) => words && element("span", { className: words.length > LONG_TEXT ? `${kind} long` : kind, dir: "auto" }, words);
  const images = (entity.image_urls ?? []).map((src) => element("img", { src, alt: "", draggable: false }));
  const onclick = (event) => {
    // The second half of a double tap would land on a pair that nobody has looked at.
    if (event.detail < 2 || performance.now() - shownAt > DOUBLE_TAP_MS) ballot.answer([entity.entity]);
  };
  return element(
    "button", { className: "card", onclick, ariaKeyShortcuts: { "←": "ArrowLeft", "→": "ArrowRight" }[key] ?? (key || null) },
    images.length > 0 && element("span", { className: "images" }, ...images),
    element("span", { className: "words" }, text("title", label(entity)), text("description", entity.description)),
    key && element("kbd", { ariaHidden: "true" }, key),
  );
}

function draw() {
  const [question] = ballot.queue, cards = byId("cards"), idle = byId("idle");
  byId("tally").textContent = counted(ballot.saved, "answer");
  byId("undo").disabled = !ballot.canUndo;
  byId("tie").disabled = byId("skip").disabled = !question;
  byId("prompt").hidden = cards.hidden = !question;
  idle.hidden = Boolean(question);
  const [heading, more] = ballot.settled ? ["All done", "This board needs no more votes. Thank you."]
    : ballot.waiting ? ["Nothing to compare yet", "The next pair appears here as soon as there is one."]
    : ["", ""];
  [idle.firstChild.textContent, idle.lastChild.textContent] = [heading, more];
  if (!question || question === onShow) return;
  [onShow, shownAt] = [question, performance.now()];
  const isList = question.shown.length > 2, focused = [...cards.children].indexOf(document.activeElement);
  byId("prompt").textContent = isList ? "Which is best?" : "Which is better?";
  byId("tie").hidden = isList;
  byId("said").textContent = `${question.entities.map(label).join(", or ")}?`;
  cards.classList.toggle("list", isList);
  cards.replaceChildren(...question.entities.map(card));
  cards.children[focused]?.focus();
}

function control(key) {
  const cards = ballot.queue.length ? byId("cards").children : [];
  const sides = cards.length === 2 ? { arrowleft: cards[0], arrowright: cards[1], arrowdown: byId("tie") } : {};
  return { ...sides, s: byId("skip"), u: byId("undo") }[key] ?? cards[Number(key) - 1];
}

addEventListener("keydown", (event) => {
  const button = !(event.altKey || event.ctrlKey || event.metaKey) && control(event.key.toLowerCase());
  if (button) event.preventDefault();
  if (button && !event.repeat) button.click();
});
addEventListener("beforeunload", (event) => ballot.unsaved && event.preventDefault());
byId("tie").onclick = () => ballot.answer(ballot.queue[0].shown);
byId("skip").onclick = () => ballot.answer([]);
byId("undo").onclick = () => ballot.undo();
byId("name").textContent = board;
document.title = `Vote on ${board} · streamrank`;
Object.assign(byId("leaderboard"), { href: pageLink("board", board), hidden: !session.roles.includes("reader") });
draw();
await ballot.keepFilled();
