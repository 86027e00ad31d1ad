// Calls to the gateway, through outages and changes of token.
import { element, pause, queryOf, say } from "./common.js";

const SLOW_S = 3, TIMEOUT_S = 8, LONGEST_PAUSE_MS = 2000;
const troubled = new Set();
let role, session, checking;

/** The gateway said no, and would say it again. */
export class Refusal extends Error {}

/** One try. `wait` is how many seconds the gateway may take on purpose. */
export async function attempt(path, { query = {}, wait = 0, ...options } = {}) {
  const signal = AbortSignal.timeout(1000 * (wait + TIMEOUT_S));
  const response = await fetch(`${path}?${queryOf(query)}`, { signal, ...options });
  // What is not JSON came from a proxy or a captive portal, and counts as an outage.
  const body = response.status === 204 ? null : await response.json();
  if (response.ok) return body;
  const isFinal = body.detail && response.status < 500 && ![400, 408, 429].includes(response.status);
  throw Object.assign(new (isFinal ? Refusal : Error)(body.detail), { status: response.status });
}

async function persist(path, options) {
  const call = {}, mark = (isTroubled) => {
    if (isTroubled) troubled.add(call);
    else if (!troubled.delete(call)) return;
    say("problem", troubled.size && "No connection. Trying again…");
  };
  const slow = setTimeout(mark, 1000 * ((options.wait ?? 0) + SLOW_S), true);
  try {
    for (let tries = 1; ; tries++) {
      try {
        return await attempt(path, options);
      } catch (error) {
        if (error instanceof Refusal) throw error;
        if (tries > 1) mark(true);
      }
      await pause(Math.min(250 * tries, LONGEST_PAUSE_MS));
    }
  } finally {
    clearTimeout(slow);
    mark(false);
  }
}

/** Keeps trying through outages. If the token no longer holds, the page asks for one and starts again. */
export async function read(path, options = {}) {
  try {
    return await persist(path, options);
  } catch (error) {
    if ([401, 403].includes(error.status)) await (checking ??= checkSession().finally(() => (checking = null)));
    throw error;
  }
}

/** Signs in with the link's token, or asks for one, and then shows the page. */
export async function start(needed) {
  role = needed;
  addEventListener("unhandledrejection", ({ reason }) => reason instanceof Refusal && say("problem", reason.message));
  // A new link to the page that is open differs only after the #, which loads nothing by itself.
  addEventListener("hashchange", () => location.reload());
  // Not URLSearchParams, which reads a + as a space.
  const token = location.hash.match(/[#&]token=([^&]*)/)?.[1].replace(/%[2-7][0-9a-f]/gi, decodeURIComponent);
  const found = await openSession(token);
  history.replaceState(null, "", location.pathname + location.search);
  session = found?.roles.includes(role) ? found : await signIn(token && !found);
  document.querySelector("main").hidden = false;
  return session;
}

async function checkSession() {
  const found = await openSession();
  if (JSON.stringify(found) === JSON.stringify(session)) return;
  if (!found?.roles.includes(role)) await signIn(false);
  location.reload();
  await new Promise(() => {});
}

function openSession(token) {
  const headers = token ? { Authorization: `Bearer ${encodeURI(token)}` } : {};
  return persist("/v1/session", { method: "POST", headers }).catch((error) => {
    if (error.status !== 401) throw error;
  });
}

async function signIn(wasInvalid) {
  document.querySelector("main").hidden = true;
  document.querySelector("dialog")?.close();
  for (;;) {
    const found = await openSession(await askForToken(wasInvalid ? "That token is not valid." : `This page needs a ${role} token.`));
    if (found?.roles.includes(role)) return found;
    wasInvalid = !found;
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
  document.querySelector("main").before(form);
  input.focus();
  return new Promise((resolve) => form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.remove();
    resolve(input.value.trim());
  }));
}
