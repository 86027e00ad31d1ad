// What a ranking has proven: a headline, a legend, and a mark for each entry that the claim covers.
import { counted, percent, whole } from "./common.js";

function finished({ settings, entities }, sure) {
  // iir proves the whole order, whatever these two settings are.
  const { top_k: k, tolerance } = settings.strategy === "certify" ? settings : {};
  const bar = tolerance && percent(0.5 - tolerance), within = `within ${tolerance}`;
  if (k && k < entities) {
    const top = `top ${whole(k)}`, mark = tolerance ? `${top}, ${within}` : top;
    return {
      headline: `Top ${whole(k)}`, mark,
      legend: `The members of the ${top} are proven ${sure}${tolerance ? `, within a tolerance of ${tolerance}` : ""}. Their order, and the order of the rest, is an estimate.${tolerance ? " An entity that is nearly even with a member may belong in its place." : ""}`,
      markOf: ({ rank }) => rank <= k && mark,
    };
  }
  if (tolerance) {
    return {
      headline: "Within tolerance", mark: within, markOf: () => within,
      legend: `Each entity is proven, ${sure}, to beat the next with a chance above ${bar}. Neighbours that are nearly even may be either way round.`,
    };
  }
  return { headline: "The order", mark: "proven", markOf: () => "proven", legend: `The whole order is proven ${sure}, so each rank is the true one.` };
}

export function claimOf(ranking) {
  const { proven, settings, entities } = ranking, sure = `at ${percent(settings.confidence)} confidence`;
  if (ranking.reason === "proven") return { note: sure, ...finished(ranking, sure) };
  if (!proven.length) return { headline: "None", note: "ratings are estimates", markOf: () => null };
  const beaten = new Map(), isCut = entities > settings.published_entries;
  for (const [better] of proven) beaten.set(better, (beaten.get(better) ?? 0) + 1);
  return {
    headline: `${counted(proven.length, "pair")}${isCut ? " or more" : ""}`, note: sure, mark: "beats N",
    legend: `The entity is proven, ${sure}, to beat the N others that its record names. The rest of the order is an estimate.`
      + (isCut ? ` Only the leading ${whole(settings.published_entries)} are marked.` : ""),
    markOf: ({ entity }) => beaten.has(entity) && `beats ${beaten.get(entity)}`,
  };
}
