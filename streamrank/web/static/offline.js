// A service worker that lets the voting page reload without a network. Browsers allow one only on HTTPS and localhost.
const FILES = [
  "/vote",
  ...["vote.js", "answers.js", "ballot.js", "cards.js", "common.js", "gateway.js", "base.css", "vote.css", "icon.svg"].map((name) => `/static/${name}`),
];

async function freshOrKept(request, path) {
  const kept = await caches.open("vote"), response = await fetch(request).catch(() => null);
  if (!response?.ok) return (await kept.match(path)) ?? response ?? Response.error();
  await kept.put(path, response.clone());
  return response;
}

addEventListener("install", (event) => event.waitUntil(caches.open("vote").then((kept) => kept.addAll(FILES))));
addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (origin === location.origin && FILES.includes(pathname)) event.respondWith(freshOrKept(event.request, pathname));
});
