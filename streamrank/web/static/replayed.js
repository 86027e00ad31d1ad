// What the gateway replays from the log trails the ranking, so it is shown with its age and asked for again.
import { boardPath, counted, pause } from "./common.js";
import { attempt, Refusal } from "./gateway.js";

const REPLAY_S = 130, LOOK_MS = 250, AGAIN_MS = 1500, AFTER_FAILURE_MS = 5000;

function age(shown, latest) {
  const events = latest.events - shown.events;
  const since = events > 0 ? `, ${counted(events, "event")} ago` : "";
  return `As of ${new Date(shown.as_of).toLocaleTimeString()}${since}. Updating…`;
}

/** Runs while `mark` is on the page. `draw` gives the `offset`, `events` and `as_of` of what it drew. */
export async function keepCurrent({ leaf, query, latest, draw, mark }) {
  let shown, failure, asking = false;
  const ask = async () => {
    asking = true;
    try {
      const found = await attempt(boardPath(leaf), { query, wait: REPLAY_S });
      if (mark.isConnected) [shown, failure] = [draw(found), null];
    } catch (error) {
      failure = error instanceof Refusal || error.status ? `Not available: ${error.message}.` : "The server does not answer.";
    }
    await pause(failure ? AFTER_FAILURE_MS : AGAIN_MS);
    asking = false;
  };
  for (; mark.isConnected; await pause(LOOK_MS)) {
    const isCurrent = shown?.offset >= latest().offset;
    const text = isCurrent ? "" : shown ? age(shown, latest()) : (failure ?? "Replaying the log…");
    if (mark.textContent !== text) mark.textContent = text;
    if (!isCurrent && !asking && !document.hidden) ask();
  }
}
