/** @returns {Promise<void>} */
async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(5000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) throw new Error("not the agent's page");
  document.querySelector("main")?.replaceWith(fresh);
}

/** @returns {Promise<void>} */
async function keepFresh() {
  const answered = await refresh().then(() => true, () => false);
  document.getElementById("silent")?.toggleAttribute("hidden", answered);
  setTimeout(keepFresh, 1000);
}

setTimeout(keepFresh, 1000);
