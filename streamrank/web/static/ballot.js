// The questions for one judge. The page moves on at once, and the answers follow.
import { Bell, boardPath, parameter, pause } from "./common.js";
import { read } from "./gateway.js";

const AHEAD = 2, CHECK_MS = 2000, AFTER_SENDING_MS = 400, WAIT_S = 1;

export class Ballot {
  /** The question on show, then the one that is loaded to follow it. */
  queue;
  /** Why there may be no question: "loading", "missing", "waiting" or "settled". */
  state = "loading";
  #answers;
  #query;
  #toFill = new Bell();
  #toCheck = new Bell();

  constructor(answers, changed) {
    this.changed = changed;
    this.#answers = answers;
    this.#query = { judge: answers.judge, pool: parameter("pool") };
    this.queue = answers.undone.reverse();
  }

  run() {
    const sent = () => pause(AFTER_SENDING_MS).then(() => this.#toCheck.ring());
    return Promise.all([this.#keepFilled(), this.#keepChecking(), this.#answers.keepSending(() => void sent())]);
  }

  /** `chosen` holds the winner, both for a tie, or nothing for a skip. */
  answer(chosen) {
    const [question, ...later] = this.queue, { shown } = question;
    const [a, b] = shown, outcome = ["skip", chosen[0] === a ? "a" : "b", "tie"][chosen.length];
    this.queue = later.filter(({ id }) => !this.#answers.has(id));
    this.#answers.give(question, shown.length > 2 ? { type: "choice", shown, chosen } : { type: "comparison", a, b, outcome });
    this.#toFill.ring();
  }

  undo() {
    const question = this.#answers.undo();
    this.queue = [{ ...question }, ...this.queue.filter(({ id }) => id !== question.id)];
    this.changed();
  }

  async #keepFilled() {
    const query = { ...this.#query, html: true };
    // The gateway never hands a judge one request twice, even if a reload or a lost reply dropped it.
    const recover = async () => (await read(boardPath("held"), { query })).forEach((held) => this.#add(held));
    await recover();
    for (;;) {
      if (this.queue.length >= AHEAD || ["settled", "missing"].includes(this.state)) {
        await this.#toFill.wait();
        continue;
      }
      const question = await read(boardPath("next"), { query: { ...query, wait: WAIT_S }, wait: WAIT_S });
      if (question) {
        this.#add(question);
        continue;
      }
      await recover();
      if (this.state === "loading") this.state = "waiting";
      this.#toCheck.ring();
      await pause(AFTER_SENDING_MS);
    }
  }

  async #keepChecking() {
    let surplus;
    for (; ; await this.#toCheck.wait(CHECK_MS)) {
      const tally = await this.#answers.check({ pool: this.#query.pool });
      if (tally.offset < 0) this.state = "missing";
      else if (tally.settled) this.state = "settled";
      else if (this.state !== "loading") this.state = "waiting";
      if (tally.settled) {
        const undone = new Set(this.#answers.undone.map(({ id }) => id));
        this.queue = this.queue.filter(({ id }) => undone.has(id));
      }
      surplus ??= this.#answers.findSurplus(tally).finally(() => (surplus = null));
      this.#toFill.ring();
      this.changed();
    }
  }

  #add(question) {
    if (this.#answers.has(question.id) || this.queue.some(({ id }) => id === question.id)) return;
    for (const card of question.entities) for (const src of card.image_urls ?? []) new Image().src = src;
    this.queue.push(question);
    this.changed();
  }
}
