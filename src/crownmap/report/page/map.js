// The tree map: colouring, filters and legend.
"use strict";
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const UNKNOWN = "#999999";
const hiddenTaxa = new Set();
const densest = data.views.reduce((most, view) => view.cells.reduce((own, cell) => Math.max(own, cell.density), most), 1);

function ramp(share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (VIRIDIS.length - 1), low = Math.floor(place);
  return `rgb(${VIRIDIS[low].map((value, band) => Math.round(value + (VIRIDIS[low + 1][band] - value) * (place - low)))})`;
}

const named = data.taxa.some(({ count }) => count);
const measured = data.views.some((view) => view.crowns.some(({ height }) => height != null));
const scaled = (value, most) => (value == null ? UNKNOWN : ramp(value / most));
const colourings = Object.fromEntries([
  named && ["Species", { of: ({ taxon }) => data.taxa[taxon]?.colour ?? UNKNOWN }],
  named && !data.summarised && ["Genus", { of: ({ genus }) => (Object.hasOwn(data.genera, genus) ? data.genera[genus] : UNKNOWN) }],
  named && !data.summarised && ["Confidence", { of: ({ confidence }) => scaled(confidence, 1), ends: ["0", "100%"] }],
  measured && ["Height", { of: ({ height }) => scaled(height, data.tallest), ends: ["0", `${data.tallest} m`] }],
  data.summarised && ["Density", { of: ({ density }) => scaled(density, densest), ends: ["0", `${densest} trees per ha`] }],
  !named && !data.summarised && ["Plain", { of: () => "#E69F00" }],
].filter(Boolean));

function style(shape) {
  if (hiddenTaxa.has(shape.taxon) || 100 * (shape.confidence ?? 1) < byId("confidence").valueAsNumber) return null;
  const edit = corrections.get(shape);
  if (edit?.review === "rejected") return { colour: "#000000", fill: 0.35, dashed: true };
  const colour = colourings[byId("colouring").value].of(edit ? { ...shape, taxon: data.taxa.indexOf(edit.taxon) } : shape);
  return { colour, fill: data.summarised ? 0.6 : edit ? 0.45 : 0.12 };
}

function rampKey(colours, [low, high]) {
  const bar = element("span", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${colours})`;
  return element("span", {}, low, bar, high);
}

function showLegend() {
  const colouring = byId("colouring").value, { ends } = colourings[colouring], keys = [];
  if (ends) keys.push(rampKey([0, 0.25, 0.5, 0.75, 1].map(ramp), ends));
  if (byId("layer").value === "height") keys.push(rampKey(["#1f1f1f", "#fff"], ["Canopy 0", `${data.tallestShade} m`]));
  // The species stay listed under every colouring, because they are also the filter.
  const examples = new Map(viewer.shapes.map((shape) => [shape.taxon, shape]));
  data.taxa.forEach((taxon, index) => {
    if (!examples.has(index)) return;
    const colour = ends ? "transparent" : colourings[colouring].of(examples.get(index));
    keys.push(legendToggle(element("i", {}, taxon.label), colour, hiddenTaxa, index, () => viewer.redraw()));
  });
  byId("legend").replaceChildren(...keys);
  const shown = viewer.shapes.filter((shape) => shape.style).length.toLocaleString("en");
  byId("shown").textContent = data.summarised ? "" : `${shown} of ${viewer.shapes.length.toLocaleString("en")} crowns shown`;
}

function squareCard({ taxon, density }) {
  const commonest = taxon >= 0 ? element("p", {}, "Commonest: ", element("i", {}, data.taxa[taxon].label)) : "";
  return [element("h3", {}, `${density} trees per ha`), commonest];
}

fillSelect(byId("colouring"), Object.keys(colourings).map((name) => [name, name]));
byId("confidence-control").hidden = !("Confidence" in colourings);
const viewer = new Viewer({ style, changed: showLegend, describe: (shape) => (shape.id ? crownCard(viewer, shape) : squareCard(shape)) });
byId("colouring").onchange = () => viewer.redraw();
byId("confidence").oninput = () => {
  byId("confidence-value").textContent = `${byId("confidence").value}%`;
  viewer.redraw();
};
viewer.showView();
