// Picks out one variable's edges, and reads probabilities off the plots. The page is complete
// without it. Names go into the page through textContent alone.
const { names, edges, heatMap } = JSON.parse(document.getElementById("data").textContent);
const [graph, chooser, enlarge, neighbours, tip] = ["graph", "chooser", "enlarge", "neighbours", "tip"]
  .map((id) => document.getElementById(id));

// An id such as box-3 or line-3-7 lists the variables that a shape belongs to.
const SHAPES = ["box-", "name", "line-", "head-", "label-"].map((kind) => `[id^="${kind}"]`).join();
const variablesOf = (shape) => shape ? shape.id.split("-").slice(1).map(Number) : [];
const describe = (cause, effect, p) => `${cause} → ${effect}: ${p.toFixed(2)}`;

function choose(variable) {
  const causes = edges.filter(([, effect]) => effect === variable).map(([other, , p]) => [other, p]);
  const effects = edges.filter(([cause]) => cause === variable).map(([, other, p]) => [other, p]);
  const near = new Set([variable, ...[...causes, ...effects].map(([other]) => other)]);
  for (const shape of graph.querySelectorAll(SHAPES)) {
    const own = variablesOf(shape);
    const shown = own.length === 1 ? near.has(own[0]) : own.includes(variable);
    shape.classList.toggle("faded", variable >= 0 && !shown);
    shape.classList.toggle("chosen", shape.id === `box-${variable}`);
  }
  const list = (found) => found.map(([other, p]) => `${names[other]} (${p.toFixed(2)})`).join(", ") || "none";
  neighbours.textContent = variable < 0
    ? "Click a variable to pick out its causes and effects."
    : `Causes of ${names[variable]}: ${list(causes)}. Effects: ${list(effects)}.`;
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
  choose(own.length === 1 && own[0] !== Number(chooser.value) ? own[0] : -1);
});
graph.addEventListener("pointermove", (event) => {
  const [i, j] = variablesOf(event.target.closest(SHAPES));
  const edge = edges.find(([cause, effect]) => cause === i && effect === j);
  showTip(event, edge ? describe(names[i], names[j], edge[2]) : j === undefined && names[i]);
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
