// What the pages share. Users' text reaches the page only as text nodes, through `element`.

export const byId = (id) => document.getElementById(id);
export const board = new URLSearchParams(location.search).get("board") ?? "";
export const boardPath = (leaf) => `/v1/boards/${encodeURIComponent(board)}/${leaf}`;
export const pageLink = (page, name) => `/${page}?${new URLSearchParams({ board: name })}`;
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
export const whole = (number) => Math.round(number).toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const percent = (share) => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
export const label = (card) => card.name || card.entity;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function showProblem(text) {
  Object.assign(byId("problem"), { textContent: text ?? "", hidden: !text });
}

/** The server said no, and would say it again. */
export class Refusal extends Error {}

/** Keeps trying through outages and rate limits, at most `tries` times. */
export async function call(path, { query = {}, tries = Infinity, ...options } = {}) {
  const url = `${path}?${new URLSearchParams(query)}`;
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(url, options).catch(() => null);
    if (response && attempt > 2 && tries === Infinity) showProblem(null);
    if (response?.ok) return response;
    if (response && (attempt >= tries || ![429, 502, 503, 504].includes(response.status))) {
      const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
      throw Object.assign(new Refusal(detail), { status: response.status });
    }
    if (attempt >= tries) throw new Refusal("The server does not answer.");
    if (attempt >= 2 && tries === Infinity) showProblem("The server does not answer. Trying again…");
    await pause(Math.min(250 * attempt, 3000));
  }
}

export const read = async (path, options) => (await call(path, options)).json();

/** Signs in with the link's token, or asks for one, and then shows the page. */
export async function start(role) {
  addEventListener("unhandledrejection", ({ reason }) => reason instanceof Refusal && showProblem(reason.message));
  let token = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname + location.search);
  // A new link to the page that is open differs only after the #, which loads nothing by itself.
  addEventListener("hashchange", () => location.reload());
  for (;;) {
    const headers = token ? { Authorization: `Bearer ${encodeURI(token)}` } : {};
    const session = await read("/v1/session", { method: "POST", headers }).catch((error) => {
      if (error.status !== 401) throw error;
    });
    if (session?.roles.includes(role)) {
      document.querySelector("main").hidden = false;
      return session;
    }
    token = await askForToken(token && !session ? "That token is not valid." : `This page needs a ${role} token.`);
  }
}

function askForToken(why) {
  const input = element("input", { type: "password", required: true, ariaLabel: "Token", placeholder: "Token" });
  const form = element(
    "form", { id: "sign-in", className: "panel" },
    element("h1", {}, "Sign in"),
    element("p", { className: "quiet" }, `${why} Open the link that you were given, or paste the token here.`),
    input,
    element("button", { className: "primary" }, "Continue"),
  );
  document.body.append(form);
  input.focus();
  return new Promise((resolve) => form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.remove();
    resolve(input.value.trim());
  }));
}
