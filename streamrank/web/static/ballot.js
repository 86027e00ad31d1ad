// One judge's questions and answers. The page moves on at once, and answers follow in order.
import { board, boardPath, call, pause, read, showProblem } from "./common.js";

const LAST_REVISION = 9, AHEAD = 2, SETTLED_LOOK_MS = 5000;

export class Ballot {
  /** The question on show, then the one that is loaded to follow it. */
  queue = [];
  settled = false;
  waiting = false;
  saved = 0;
  unsaved = 0;
  #answered = [];
  #known = new Set();
  #sending = Promise.resolve();
  #wake = () => {};

  constructor(judge, changed) {
    Object.assign(this, { judge, changed });
  }

  get canUndo() {
    return this.#answered.length > 0 && this.#answered.at(-1).revision < LAST_REVISION;
  }

  async keepFilled() {
    const query = { judge: this.judge };
    // What this judge held before a reload is never handed out to them again.
    const recover = async () => (await read(boardPath("held"), { query })).forEach((held) => this.#add(held));
    await recover();
    for (;;) {
      if (this.queue.length >= AHEAD) {
        await new Promise((wake) => (this.#wake = wake));
        continue;
      }
      const response = await call(boardPath("next"), { query: { ...query, wait: 1 } });
      this.waiting = response.status === 204;
      this.settled = this.waiting && !response.headers.has("Retry-After");
      if (!this.waiting) this.#add(await response.json());
      else if (!this.settled) await recover();
      this.changed();
      if (this.settled) await Promise.race([pause(SETTLED_LOOK_MS), new Promise((wake) => (this.#wake = wake))]);
    }
  }

  /** `chosen` holds the winner, both for a tie, or nothing for a skip. */
  answer(chosen) {
    const question = this.queue.shift(), { shown } = question;
    const [a, b] = shown, outcome = ["skip", chosen[0] === a ? "a" : "b", "tie"][chosen.length];
    const said = shown.length > 2 ? { type: "choice", shown, chosen } : { type: "comparison", a, b, outcome };
    this.#answered.push(question);
    this.#send({ ...said, id: this.#idOf(question), request: question.id }, 1);
  }

  undo() {
    const question = this.#answered.pop(), id = this.#idOf(question);
    this.queue.unshift({ ...question, revision: question.revision + 1 });
    this.#send({ type: "retraction", id: `undo/${id}`, event: id }, -1);
  }

  #idOf(question) {
    return `${question.id}/${question.revision}/${this.judge}`;
  }

  #add(question) {
    if (this.#known.has(question.id)) return;
    this.#known.add(question.id);
    for (const card of question.entities) for (const src of card.image_urls ?? []) new Image().src = src;
    this.queue.push({ ...question, revision: 0 });
    this.changed();
  }

  #send(event, count) {
    const body = JSON.stringify({ ...event, board, judge: this.judge });
    this.unsaved++;
    this.#sending = this.#sending.then(async () => {
      try {
        await call("/v1/events", { method: "POST", body, headers: { "Content-Type": "application/json" } });
        this.saved += count;
        showProblem(null);
      } catch (error) {
        showProblem(`That was not saved: ${error.message}`);
      }
      this.unsaved--;
      this.#wake();
      this.changed();
    });
    this.#wake();
    this.changed();
  }
}
