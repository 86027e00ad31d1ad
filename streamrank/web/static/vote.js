import { Answers } from "./answers.js";
import { Ballot } from "./ballot.js";
import { cardsOf, keyHint, keyOf, markOf, prose } from "./cards.js";
import { board, byId, counted, element, label, pageLink, say } from "./common.js";
import { start } from "./gateway.js";

const DOUBLE_TAP_MS = 350, DOUBLE_CLICK_MS = 700, SAME_SPOT_PX = 40, DRAG_PX = 8;
const ANONYMOUS = /^(voter|browser)-[0-9a-f]+$/;
const REPLACED = "You had answered that question in another tab. This answer replaces that one.";
const IDLE = {
  loading: ["Loading…", ""],
  missing: ["There is no such board", `No board is named “${board}”. Check the link; if the board is made later, it opens here.`],
  waiting: ["Nothing to compare yet", "The next question appears here as soon as there is one."],
  settled: ["All done", "This board needs no more votes. Thank you."],
};

if (!board) location.replace("/");
navigator.serviceWorker?.register("/offline.js", { scope: "/vote" }).catch(() => {});
byId("name").textContent = board;
document.title = `Vote on ${board} · streamrank`;

// What waits from the last visit is shown even while the gateway cannot be reached.
const lastVisit = new Answers(localStorage.lastJudge);
drawTally(lastVisit);
const session = await start("voter");
// An admin may name any judge, so the browser keeps one of its own.
const judge = session.judge ?? (localStorage.judge ??= `browser-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`);
const answers = new Answers(judge);
// A new room token gives the same person a new name. A personal token may be somebody else's.
if (lastVisit.judge !== judge && [lastVisit.judge, judge].every((name) => ANONYMOUS.test(name))) answers.inherit(lastVisit);
localStorage.lastJudge = judge;
const ballot = new Ballot(answers, draw);
let onShow, remark, lastTap, pressed;

const isReading = () => document.body.classList.contains("reading");
const canChoose = () => Boolean(onShow) && !document.querySelector(".unloaded");

function drawTally({ standing, surplus, waiting }) {
  byId("tally").textContent = counted(standing - surplus, "answer");
  say("waiting", waiting.length && `${waiting.length} waiting`);
}

function draw() {
  const [question] = ballot.queue, { untold, surplus } = answers, [heading, more] = IDLE[ballot.state];
  if (question !== onShow) show(question);
  drawTally(answers);
  say("notice-text", [...new Set(untold.map((entry) => entry.problem))].join(" ") || remark);
  byId("notice").hidden = byId("notice-text").hidden;
  byId("undo").disabled = !answers.undoable;
  byId("skip").disabled = !question;
  for (const button of [byId("tie"), ...byId("choices").children]) button.disabled = !canChoose();
  for (const card of byId("cards").children) card.classList.toggle("ready", canChoose());
  say("idle-heading", heading);
  say("idle-text", more);
  say("surplus", surplus && `${counted(surplus, "answer")} of yours came after the budget was spent, and ${surplus > 1 ? "do" : "does"} not count.`);
}

function show(question) {
  const cards = byId("cards"), focused = [...cards.children].indexOf(document.activeElement);
  onShow = question;
  byId("sheet").hidden = !question;
  byId("idle").hidden = Boolean(question);
  cards.replaceChildren(...(question ? cardsOf(question, draw) : []));
  if (!question) return document.body.classList.remove("reading");
  const { shown, task } = question, isList = shown.length > 2, what = task ? " answer" : "";
  byId("question").textContent = isList ? `Which${what} of these ${shown.length} is best?` : `Which${what} is better?`;
  byId("task").replaceChildren(...(task ? [element("span", { className: "badge" }, "Prompt"), prose(question.prompt_html ?? "")] : []));
  byId("task").hidden = !task;
  byId("tie").hidden = isList;
  byId("said").textContent = task ? "A new question." : `${question.entities.map(label).join(", or ")}?`;
  byId("choices").replaceChildren(...shown.map((_, place) => element(
    "button", { className: "primary", onclick: () => choose(place) },
    isList ? markOf(place, shown.length) : `${markOf(place, 2)} is better`, !isList && keyHint(keyOf(place, 2)),
  )));
  cards.classList.toggle("list", isList);
  [...cards.children].forEach((card, place) => (card.onclick = (event) => isTap(event) && choose(place)));
  layOut();
  scrollTo(0, 0);
  // Space must scroll a long question, and not press the button that answered the last one.
  (isReading() ? byId("sheet") : cards.children[focused])?.focus({ preventScroll: true });
}

/** Cards that fit the screen are buttons. Any others are read as a page, with the buttons below it. */
function layOut() {
  if (!onShow) return;
  const cards = [...byId("cards").children], overflows = (box) => box.scrollHeight > box.clientHeight + 1, { scrollY } = window;
  document.body.classList.remove("reading");
  document.body.classList.toggle("reading", Boolean(onShow.task) || [byId("cards"), ...cards].some(overflows));
  for (const card of cards) Object.assign(card, isReading() ? { role: "group", tabIndex: -1 } : { role: "button", tabIndex: 0 });
  byId("tie").lastChild.textContent = isReading() ? "T" : "↓";
  scrollTo(0, scrollY);
}

/** Not a drag, nor the click that makes or clears a selection. A mouse on a long text is there to read. */
function isTap({ clientX, clientY, pointerType, detail }) {
  if (detail === 0 && !pointerType) return !isReading();
  const moved = Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) > DRAG_PX;
  const isOnText = isReading() && (Boolean(onShow.task) || pressed.pointerType !== "touch");
  return !(moved || isOnText || pressed.hadSelection || !getSelection().isCollapsed);
}

function answer(chosen) {
  remark = answers.has(onShow.id) && REPLACED;
  ballot.answer(chosen);
}

function choose(place) {
  if (canChoose()) answer([onShow.shown[place]]);
}

function control({ key, target, shiftKey }) {
  const choices = onShow ? byId("choices").children : [], keys = { s: byId("skip"), u: byId("undo") };
  if (choices.length === 2) keys.t = byId("tie");
  // With Shift the arrows select, and in a wide table they scroll.
  if (choices.length === 2 && !shiftKey && !target.closest(".prose table")) {
    Object.assign(keys, { arrowleft: choices[0], arrowright: choices[1] }, !isReading() && { arrowdown: byId("tie") });
  }
  if (target.matches(".card[role=button]")) keys[" "] = keys.enter = target;
  return keys[key.toLowerCase()] ?? choices[Number(key) - 1];
}

addEventListener("keydown", (event) => {
  const isOurs = !(event.altKey || event.ctrlKey || event.metaKey || document.querySelector("main").hidden);
  const button = isOurs && control(event);
  if (button) event.preventDefault();
  if (button && !event.repeat) button.click();
});
addEventListener("pointerdown", ({ clientX, clientY, pointerType }) => {
  pressed = { clientX, clientY, pointerType, hadSelection: !getSelection().isCollapsed };
});
// The second half of a double tap would land on a question that nobody has looked at.
addEventListener("click", (event) => {
  if (!event.isTrusted || !event.detail) return;
  const isSameSpot = lastTap && Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < SAME_SPOT_PX;
  const within = event.detail === 2 ? DOUBLE_CLICK_MS : DOUBLE_TAP_MS;
  if (isSameSpot && event.timeStamp - lastTap.timeStamp < within) event.stopPropagation();
  else lastTap = event;
}, { capture: true });
// Nor may it select a word, which the next tap would then only clear.
addEventListener("mousedown", (event) => event.detail > 1 && !isReading() && event.preventDefault());
addEventListener("resize", layOut);
addEventListener("beforeunload", (event) => answers.wouldBeLost && event.preventDefault());
byId("tie").onclick = () => answer(onShow.shown);
byId("skip").onclick = () => answer([]);
byId("undo").onclick = () => ballot.undo();
byId("dismiss").onclick = () => {
  remark = null;
  answers.acknowledge();
  draw();
};
Object.assign(byId("leaderboard"), { href: pageLink("board", board), hidden: !session.roles.includes("reader") });
answers.changed = draw;
draw();
ballot.run();
