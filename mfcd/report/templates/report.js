// Picks out one variable's edges, and reads probabilities off the plots. The page is complete
// without it. Names go into the page as text nodes alone.
const byId = (id) => document.getElementById(id);
const { names, plotted, edges, confounded, warned, heatMap } = JSON.parse(byId("data").textContent);
const [stage, graph, chooser, clear, enlarge, neighbours, tip] =
  ["stage", "graph", "chooser", "clear", "enlarge", "neighbours", "tip"].map(byId);
const NONE = -1;
let picked = NONE;

// A box belongs to one variable, and a line to two. Hidden causes follow the plotted variables.
const variablesOf = (shape) => shape?.dataset.of.split("-").map(Number) ?? [];
const variablesAt = (event) => variablesOf(event.target.closest("[data-of]"));

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}
const nameOf = (text) => element("bdi", [text]);
const warningLink = (text) => element("a", [text], { className: "tag doubt", href: "#warnings" });

function list(title, entries) {
  const items = entries.map(({ other, probability, strength, doubt, warned }) => {
    const button = element("button", [nameOf(names[other])]);
    button.addEventListener("click", () => {
      pick(other);
      neighbours.firstChild.focus({ preventScroll: true });
    });
    return element("li", [
      button, ` ${probability} `,
      strength && element("span", [`${strength} `], { className: "note" }),
      doubt && element("span", ["in doubt"], { className: "tag doubt" }),
      warned && " ", warned && warningLink("warning"),
    ]);
  });
  return element("div", [element("h4", [title]), items.length ? element("ul", items) : "None found"]);
}

function highlight(variable, others) {
  const shapes = [...graph.querySelectorAll("[data-of]")];
  const hidden = shapes.map(variablesOf)
    .filter(([cause, effect]) => cause >= plotted && effect === variable).map(([cause]) => cause);
  const near = new Set([variable, ...hidden, ...others.filter((other) => other < plotted)]);
  const drawn = variable !== NONE && variable < plotted;
  for (const shape of shapes) {
    const own = variablesOf(shape);
    const shown = own.length === 1 ? near.has(own[0]) : own.includes(variable) || hidden.includes(own[0]);
    shape.classList.toggle("faded", drawn && !shown);
    shape.classList.toggle("chosen", drawn && shape.dataset.part === "box" && own[0] === variable);
  }
}

// The stage is never taller than the window, so the variable and its answer fit in together.
function bringIntoView() {
  stage.scrollIntoView({ block: "nearest" });
  const frame = graph.getBoundingClientRect();
  for (const shape of graph.querySelectorAll(".chosen")) {
    const { x, y, width, height } = shape.getBoundingClientRect();
    if (width) graph.scrollBy(x - frame.x + (width - frame.width) / 2, y - frame.y + (height - frame.height) / 2);
  }
}

function pick(variable) {
  const causes = edges.filter((edge) => edge.effect === variable).map((edge) => ({ ...edge, other: edge.cause }));
  const effects = edges.filter((edge) => edge.cause === variable).map((edge) => ({ ...edge, other: edge.effect }));
  const partners = confounded.filter(([i, j]) => i === variable || j === variable)
    .map(([i, j, probability]) => ({ other: i + j - variable, probability }));
  highlight(variable, [...causes, ...effects, ...partners].map(({ other }) => other));
  chooser.value = picked = variable;
  const losesFocus = clear === document.activeElement || neighbours.contains(document.activeElement);
  clear.hidden = variable === NONE;
  stage.classList.toggle("picked", variable !== NONE);
  neighbours.replaceChildren();
  if (variable === NONE) {
    if (losesFocus) chooser.focus({ preventScroll: true });
    return;
  }
  const title = [nameOf(names[variable]), " ", warned.includes(variable) && warningLink("named in a warning")];
  neighbours.append(element("h3", title, { tabIndex: -1 }));
  if (variable >= plotted) neighbours.append(element("p", ["Not among the variables that are drawn."]));
  neighbours.append(list("Direct causes", causes), list("Direct effects", effects));
  if (partners.length) neighbours.append(list("Shares a hidden cause with", partners));
  neighbours.scrollTop = 0;
  bringIntoView();
}

function setEnlarged(enlarged) {
  stage.classList.toggle("enlarged", enlarged);
  enlarge.textContent = enlarged ? "Shrink" : "Enlarge";
}

function showTip(event, parts) {
  tip.hidden = !parts;
  if (!parts) return;
  tip.replaceChildren(...parts);
  tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 4)}px`;
  tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 8, 4)}px`;
}
const describe = (cause, effect, text) => [nameOf(cause), " → ", nameOf(effect), `: ${text}`];

graph.addEventListener("click", (event) => {
  const [variable, second] = variablesAt(event);
  pick(second === undefined && variable < plotted && variable !== picked ? variable : NONE);
});
graph.addEventListener("pointermove", (event) => {
  const [i, j] = variablesAt(event);
  const edge = i < plotted && edges.find(({ cause, effect }) => cause === i && effect === j);
  showTip(event, edge
    ? describe(names[i], names[j], `${edge.probability}${edge.assumed ? "" : " probable"}; ${edge.strength}`)
    : i < plotted && j === undefined && [nameOf(names[i])]);
});
chooser.addEventListener("change", () => pick(Number(chooser.value)));
clear.addEventListener("click", () => pick(NONE));
enlarge.addEventListener("click", () => {
  setEnlarged(!stage.classList.contains("enlarged"));
  bringIntoView();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  pick(NONE);
  setEnlarged(false);
  tip.hidden = true;
});

const cells = byId("heat-map");
const heatFigure = cells.closest("figure");
heatFigure.addEventListener("pointermove", (event) => {
  const { left, top, width, height } = cells.getBoundingClientRect();
  const i = Math.floor(((event.clientY - top) / height) * heatMap.names.length);
  const j = Math.floor(((event.clientX - left) / width) * heatMap.names.length);
  const label = heatMap.rows[i]?.split(" ")[j];
  showTip(event, label && describe(heatMap.names[i], heatMap.names[j], label));
});
for (const figure of [graph, heatFigure]) {
  figure.addEventListener("pointerleave", (event) => showTip(event, null));
}

// For browsers whose style sheets cannot open a fold on paper.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});

byId("controls").hidden = false;
chooser.value = NONE; // a browser may restore it on reloading
