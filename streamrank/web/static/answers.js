// One judge's answers on this board. The browser stores them, so they outlast a reload and its tabs share them.
import { Bell, board, boardPath } from "./common.js";
import { attempt, read, Refusal } from "./gateway.js";

const LAST_REVISION = 9, UNDO_DEPTH = 20, KEPT_MS = 30 * 86400e3, CHECKED_AT_ONCE = 100, REPLAY_S = 130;
const CONFLICT = "You had already answered that question elsewhere. The first answer counts, and this one does not.";

/**
 * An entry holds the judge's last word on one request:
 *   said      the vote, or null once it is undone
 *   revision  how many answers to the request came before it
 *   offset    where the log took it; null while it waits
 *   checked   whether the processor has been seen to accept or reject it, and `log` in which log
 *   stands    whether the log holds an answer that is not retracted
 *   problem   why it was not saved, and `told` once the judge has read that
 *   question  only for as long as it can be undone
 */
export class Answers {
  #entries = new Map();
  #prefix;
  #toSend = new Bell();
  #surplus = { offset: -1, ids: [] };
  #isStored = true;

  constructor(judge, changed = () => {}) {
    Object.assign(this, { judge, changed });
    this.#prefix = JSON.stringify(["answer", board, judge]);
    for (const key of Object.keys(localStorage)) this.#load(key);
    for (const entry of this.#all) if (entry.checked && Date.now() - entry.at > KEPT_MS) this.#forget(entry);
  }

  get #all() {
    return [...this.#entries.values()].sort((one, other) => one.at - other.at);
  }

  get waiting() {
    return this.#all.filter((entry) => entry.offset === null);
  }

  get standing() {
    return this.#all.filter((entry) => entry.stands).length;
  }

  /** How many of those standing came after the budget was spent. */
  get surplus() {
    return this.#all.filter((entry) => entry.stands && this.#surplus.ids.includes(this.#idOf(entry))).length;
  }

  get untold() {
    return this.#all.filter((entry) => entry.problem && !entry.told);
  }

  get undone() {
    return this.#all.filter((entry) => !entry.said && !entry.problem && entry.question).map((entry) => entry.question);
  }

  get undoable() {
    const last = this.#all.findLast((entry) => entry.said && !entry.problem);
    return last?.question && last.revision < LAST_REVISION ? last : null;
  }

  get wouldBeLost() {
    return !this.#isStored && this.waiting.length > 0;
  }

  has(request) {
    const entry = this.#entries.get(request);
    return Boolean(entry?.said || entry?.problem);
  }

  give(question, said) {
    this.#load(this.#prefix + question.id);
    const earlier = this.#entries.get(question.id), revision = earlier ? earlier.revision + 1 : 0;
    const older = this.#all.filter((entry) => entry.question && entry !== earlier).slice(0, 1 - UNDO_DEPTH);
    for (const entry of older) this.#store({ ...entry, question: undefined });
    this.#change({ request: question.id, question, said, revision, stands: earlier?.stands });
  }

  undo() {
    const entry = this.undoable;
    this.#change({ ...entry, said: null });
    return entry.question;
  }

  acknowledge() {
    for (const entry of this.untold) this.#store({ ...entry, told: true });
  }

  /** Takes over the answers that never left the browser. */
  inherit(other) {
    for (const entry of other.waiting.filter(({ said, stands }) => said && !stands)) {
      this.#store(entry);
      other.#forget(entry);
    }
  }

  async keepSending(sent) {
    addEventListener("storage", ({ key }) => {
      if (!this.#load(key)) return;
      this.#toSend.ring();
      this.changed();
    });
    for (;;) {
      const [entry] = this.waiting;
      if (entry) await this.#send(entry).then(sent);
      else await this.#toSend.wait();
    }
  }

  /** Asks what became of the answers that were sent, and gives the board's state. */
  async check(query) {
    const unchecked = this.#all.filter((entry) => entry.offset !== null && !entry.checked).slice(0, CHECKED_AT_ONCE);
    const tally = await read(boardPath("tally"), { query: { ...query, offsets: unchecked.map((entry) => entry.offset).join() } });
    // A log that was made anew holds none of the old answers, and may use their requests' ids again.
    for (const entry of this.#all) if (entry.log && tally.log && entry.log !== tally.log) this.#forget(entry);
    for (const entry of unchecked.filter(({ offset }) => offset <= tally.offset)) {
      this.#amend(entry, { checked: true, log: tally.log, ...(tally.rejected.includes(entry.offset) && { stands: false, problem: CONFLICT }) });
    }
    return tally;
  }

  /** Needs a replay, so it may be slow or fail. The next check asks again. */
  async findSurplus({ spent, offset }) {
    if (!spent) this.#surplus = { offset: -1, ids: [] };
    else if (this.standing && this.#surplus.offset < offset) {
      const query = { judge: this.judge };
      this.#surplus = await attempt(boardPath("surplus"), { query, wait: REPLAY_S }).catch(() => this.#surplus);
    }
    this.changed();
  }

  /** The ids are fixed, so sending again, even from another tab, counts once. */
  async #send(entry) {
    const { request, revision, said } = entry;
    const undone = Array.from({ length: said ? revision : revision + 1 }, (_, earlier) => this.#idOf({ request, revision: earlier }));
    const events = undone.map((id) => ({ type: "retraction", id: `undo/${id}`, event: id }));
    if (said) events.push({ ...said, id: this.#idOf(entry), request });
    const body = JSON.stringify(events.map((event) => ({ ...event, board, judge: this.judge })));
    try {
      const { offsets } = await read("/v1/events", { method: "POST", body, headers: { "Content-Type": "application/json" } });
      this.#amend(entry, { offset: offsets[board], stands: Boolean(said) });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const outcome = entry.stands ? "A change was not saved, so your earlier answer stands" : "An answer was not saved";
      this.#amend(entry, { offset: -1, checked: true, problem: `${outcome}: ${error.message}.` });
    }
  }

  #idOf({ request, revision }) {
    return `${request}/${revision}/${this.judge}`;
  }

  #change(entry) {
    const at = Math.max(Date.now(), (this.#all.at(-1)?.at ?? 0) + 1);
    this.#store({ ...entry, at, offset: null, checked: false });
    this.#toSend.ring();
  }

  /** Unless the judge has changed their mind since. */
  #amend({ request, at }, changes) {
    this.#load(this.#prefix + request);
    const entry = this.#entries.get(request);
    if (entry?.at === at) this.#store({ ...entry, ...changes });
  }

  #load(key) {
    const entry = key?.startsWith(this.#prefix) && JSON.parse(localStorage.getItem(key));
    if (entry && !(entry.at < this.#entries.get(entry.request)?.at)) this.#entries.set(entry.request, entry);
    return Boolean(entry);
  }

  #store(entry) {
    this.#entries.set(entry.request, entry);
    // When the storage is nearly full, the vote matters more than the text needed to undo it.
    const isStored = [entry, { ...entry, question: undefined }].some((kept) => {
      try {
        localStorage.setItem(this.#prefix + entry.request, JSON.stringify(kept));
        return true;
      } catch {
        return false;
      }
    });
    this.#isStored &&= isStored;
    this.changed();
  }

  #forget({ request }) {
    this.#entries.delete(request);
    localStorage.removeItem(this.#prefix + request);
  }
}
