// What the pages share. Users' text reaches the page as text nodes, through `element`.

export const byId = (id) => document.getElementById(id);
export const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";
export const board = parameter("board");
export const boardPath = (leaf) => `/v1/boards/${encodeURIComponent(board)}/${leaf}`;
export const pageLink = (page, name, more = {}) => `/${page}?${queryOf({ board: name, ...more })}`;
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
export const whole = (number) => Math.round(number).toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const percent = (share) => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
export const label = (card) => card.name || card.entity;

/** Leaves out what is empty. */
export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Hides an element that has nothing to say. Screen readers repeat a text that is set again. */
export function say(id, text) {
  if (byId(id).textContent !== (text || "")) byId(id).textContent = text || "";
  byId(id).hidden = !text;
}

/** Round numbers from `least` or below to `most` or above, about `count` steps apart. */
export function roundTicks(least, most, count) {
  const rough = Math.max(most - least, 10) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  const first = Math.floor(least / step), last = Math.max(Math.ceil(most / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** Lets a loop sleep until there is work. A ring that comes while it is awake is kept. */
export class Bell {
  #rung = false;
  #wake = () => {};

  ring() {
    this.#rung = true;
    this.#wake();
  }

  async wait(milliseconds) {
    if (!this.#rung) {
      await new Promise((wake) => {
        this.#wake = wake;
        if (milliseconds) setTimeout(wake, milliseconds);
      });
    }
    this.#rung = false;
  }
}
