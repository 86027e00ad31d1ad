// A question's cards. On a task, they hold its answers and not whose they are.
import { element, label } from "./common.js";

const LONG_TEXT = 120, FIRST_RETRY_MS = 1000, LAST_RETRY_MS = 8000;

/** A, B, ... for a pair, and numbers for a list. */
export const markOf = (place, count) => (count === 2 ? "AB"[place] : String(place + 1));
export const keyOf = (place, count) => (count === 2 ? "←→"[place] : place < 9 && String(place + 1));
export const keyHint = (key) => key && element("kbd", { ariaHidden: "true" }, key);

/** The gateway made this HTML from Markdown, with the text's own HTML escaped. */
export function prose(html) {
  const text = element("div", { className: "prose", dir: "auto", innerHTML: html });
  for (const link of text.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  return text;
}

/** It has the class `unloaded` until it can be seen, and loads again for as long as it fails. */
function picture(src, changed) {
  const image = element("img", { alt: "", draggable: false });
  const note = element("span", { className: "quiet" }, "Loading the image…");
  const frame = element("span", { className: "picture unloaded" }, image, note);
  let delay = FIRST_RETRY_MS, timer;
  const retry = (event) => {
    event?.stopPropagation();
    clearTimeout(timer);
    if (frame.isConnected) image.src = src;
  };
  const failure = ["The image did not load.", element("button", { onclick: retry }, "Retry")];
  image.onload = () => {
    frame.classList.remove("unloaded");
    note.remove();
    changed();
  };
  image.onerror = () => {
    note.replaceChildren(...failure);
    timer = setTimeout(retry, delay);
    delay = Math.min(2 * delay, LAST_RETRY_MS);
  };
  image.src = src;
  if (image.complete && image.naturalWidth) queueMicrotask(image.onload);
  return frame;
}

export function cardsOf({ entities, task }, changed) {
  const text = (kind, words) => words && element("span", { className: words.length > LONG_TEXT ? `${kind} long` : kind, dir: "auto" }, words);
  return entities.map((card, place) => {
    const pictures = (card.image_urls ?? []).map((src) => picture(src, changed));
    return element(
      "div", { className: "card" },
      element("span", { className: "badge mark" }, `${task ? "Answer " : ""}${markOf(place, entities.length)}`),
      pictures.length > 0 && element("span", { className: "images" }, ...pictures),
      task ? card.html && prose(card.html)
        : element("span", { className: "words" }, text("title", label(card)), text("description", card.description)),
      keyHint(keyOf(place, entities.length)),
    );
  });
}
