// Picks out one variable's edges, and reads probabilities off the plots. The page is complete
// without it. Names go into the page through textContent alone.
const { names, edges, confounded, heatMap } = JSON.parse(document.getElementById("data").textContent);
const [graph, chooser, enlarge, neighbours, tip] = ["graph", "chooser", "enlarge", "neighbours", "tip"]
  .map((id) => document.getElementById(id));

// An id such as box-3 or line-3-7 lists the variables that a shape belongs to.
const SHAPES = ["box-", "name", "line-", "head-", "label", "badge"].map((kind) => `[id^="${kind}"]`).join();
const variablesOf = (shape) => shape ? shape.id.split("-").slice(1).map(Number) : [];
const figures = (p, strength) => p.toFixed(2) + (strength ? `, strength ${strength}` : "");
const describe = (cause, effect, ...rest) => `${cause} → ${effect}: ${figures(...rest)}`;

function choose(variable) {
  const causes = edges.filter(([, effect]) => effect === variable).map(([other, , ...rest]) => [other, ...rest]);
  const effects = edges.filter(([cause]) => cause === variable).map(([, ...rest]) => rest);
  const partners = confounded.filter(([i, j]) => i === variable || j === variable)
    .map(([i, j, p]) => [i + j - variable, p]);
  // The hidden causes that are drawn have the numbers after the names.
  const hidden = [...graph.querySelectorAll('[id^="line-"]')].map(variablesOf)
    .filter(([cause, effect]) => cause >= names.length && effect === variable).map(([cause]) => cause);
  const near = new Set([variable, ...hidden, ...[...causes, ...effects, ...partners].map(([other]) => other)]);
  for (const shape of graph.querySelectorAll(SHAPES)) {
    const own = variablesOf(shape);
    const shown = own.length === 1 ? near.has(own[0]) : own.includes(variable) || hidden.includes(own[0]);
    shape.classList.toggle("faded", variable >= 0 && !shown);
    shape.classList.toggle("chosen", shape.id === `box-${variable}`);
  }
  const list = (found) => found.map(([other, ...rest]) => `${names[other]} (${figures(...rest)})`).join(", ") || "none";
  neighbours.textContent = variable < 0
    ? "Click a variable to pick out its causes and effects."
    : `Causes of ${names[variable]}: ${list(causes)}. Effects: ${list(effects)}.`
      + (partners.length ? ` Shares a hidden cause with: ${list(partners)}.` : "");
  chooser.value = variable;
}

function showTip(event, text) {
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY - 32}px`;
}

graph.addEventListener("click", (event) => {
  const own = variablesOf(event.target.closest(SHAPES));
  choose(own.length === 1 && own[0] < names.length && own[0] !== Number(chooser.value) ? own[0] : -1);
});
graph.addEventListener("pointermove", (event) => {
  const [i, j] = variablesOf(event.target.closest(SHAPES));
  const edge = edges.find(([cause, effect]) => cause === i && effect === j);
  showTip(event, edge ? describe(names[i], names[j], ...edge.slice(2)) : j === undefined && names[i]);
});
chooser.addEventListener("change", () => {
  choose(Number(chooser.value));
  graph.querySelector(".chosen")?.scrollIntoView({ block: "nearest", inline: "center" });
});
enlarge.addEventListener("click", () => {
  enlarge.textContent = graph.classList.toggle("enlarged") ? "Shrink" : "Enlarge";
});

const cells = document.getElementById("heat-map");
const heatFigure = cells.closest("figure");
heatFigure.addEventListener("pointermove", (event) => {
  const { left, top, width, height } = cells.getBoundingClientRect();
  const i = Math.floor(((event.clientY - top) / height) * heatMap.names.length);
  const j = Math.floor(((event.clientX - left) / width) * heatMap.names.length);
  const p = heatMap.probabilities[i]?.[j];
  showTip(event, p !== undefined && describe(heatMap.names[i], heatMap.names[j], p));
});
for (const figure of [graph, heatFigure]) {
  figure.addEventListener("pointerleave", (event) => showTip(event, ""));
}

chooser.hidden = false;
enlarge.hidden = !document.querySelector("main.large");
choose(-1);
