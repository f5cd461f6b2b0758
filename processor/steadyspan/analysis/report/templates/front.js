// The rest of the front page, and the start.

async function render() {
  const at = address();
  await renderTable(at);
  await renderRun(at);
}

// The template writes these links as addresses. One that filters the runs leads to the table.
for (const anchor of document.querySelectorAll("main a[href^='#']")) {
  const target = anchor.getAttribute("href");
  const changes = Object.fromEntries(new URLSearchParams(target.slice(1)));
  if (changes.run) link(anchor, { ...NO_RUN, ...changes });
  else link(anchor, { ...NO_FILTER, ...changes }, goToRuns);
  anchor.href = target;
}

if ($(".timeline")) {
  const stretches = [...document.querySelectorAll(".stretch")];
  const placeAt = (x) => Math.floor((x / $(".timeline").clientWidth) * stretches.length);
  chooser($(".timeline"), stretches.length, placeAt, (at) => {
    stretches.forEach((stretch, place) => stretch.classList.toggle("chosen", place === at));
    $("#time-reading").textContent = stretches[at].dataset.reading;
  });
}

let dark = matchMedia("(prefers-color-scheme: dark)").matches;
$("#theme").textContent = dark ? "Light" : "Dark";
$("#theme").onclick = () => {
  dark = !dark;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  $("#theme").textContent = dark ? "Light" : "Dark";
};

addEventListener("hashchange", render);
addEventListener("pageshow", render); // A browser may have put old values back into the controls.
render().then(() => {
  const isFiltered = OF_TABLE.some((name) => address()[name]) && !address().run;
  if (isFiltered && performance.getEntriesByType("navigation")[0]?.type === "navigate") $("#runs-title").scrollIntoView();
});
