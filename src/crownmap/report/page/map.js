// The tree map: colouring, filters and legend.
"use strict";
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const UNKNOWN = "#999999";
for (const view of data.views) {
  const columns = Object.entries(view.columns);
  view.crowns = view.columns.groups.map((_, row) => Object.fromEntries(columns.map(([name, values]) => [name, values[row]])));
}
const densest = data.views.reduce((most, view) => view.cells.reduce((own, cell) => Math.max(own, cell.density), most), 1);

function ramp(share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (VIRIDIS.length - 1), low = Math.floor(place);
  return `rgb(${VIRIDIS[low].map((value, band) => Math.round(value + (VIRIDIS[low + 1][band] - value) * (place - low)))})`;
}

// A crown belongs to one entry of each grouping. Squares know only the first.
const groupings = data.groupings
  .map((grouping, place) => ({ ...grouping, place, hidden: new Set() }))
  .filter(({ entries, place }) => entries.some(({ label }) => label !== data.unnamed) && !(place && data.summarised));
const everyCrown = data.views.flatMap((view) => view.crowns);
const scaled = (value, most) => (value == null ? UNKNOWN : ramp(value / most));
const entryOf = (shape, { entries, place }) => entries[shape.groups[place]];
const colourings = Object.fromEntries([
  ...groupings.map((grouping) => [grouping.name, { of: (shape) => entryOf(shape, grouping).colour, grouping }]),
  everyCrown.some(({ confidence }) => confidence != null) && ["Confidence", { of: ({ confidence }) => scaled(confidence, 1), ends: ["0", "100%"] }],
  everyCrown.some(({ height }) => height != null) && ["Height", { of: ({ height }) => scaled(height, data.tallest), ends: ["0", `${data.tallest} m`] }],
  data.summarised && ["Density", { of: ({ density }) => scaled(density, densest), ends: ["0", `${densest} trees per ha`] }],
  !groupings.length && !data.summarised && ["Plain", { of: () => "#E69F00" }],
].filter(Boolean));

// Under a colour ramp the names stay listed, because they are also the filter.
const listedGrouping = () => colourings[byId("colouring").value].grouping ?? groupings[0];

function style(shape) {
  const grouping = listedGrouping(), colouring = colourings[byId("colouring").value];
  if (grouping?.hidden.has(shape.groups[grouping.place]) || 100 * (shape.confidence ?? 1) < byId("confidence").valueAsNumber) return null;
  const edit = corrections.get(shape);
  if (edit?.review === "rejected") return { colour: "#000000", fill: 0.35, dashed: true };
  const colour = edit && colouring.grouping ? edit.taxon.colour ?? UNKNOWN : colouring.of(shape);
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
  const grouping = listedGrouping(), counts = new Map();
  for (const { groups } of grouping ? viewer.shapes : []) counts.set(groups[grouping.place], 1 + (counts.get(groups[grouping.place]) ?? 0));
  grouping?.entries.forEach((entry, index) => {
    if (!counts.has(index)) return;
    const label = element("span", { title: entry.caption }, nameNode(entry), data.summarised ? "" : element("small", {}, ` ${counts.get(index).toLocaleString("en")}`));
    keys.push(legendToggle(label, ends ? "transparent" : entry.colour, grouping.hidden, index, () => viewer.redraw()));
  });
  byId("legend").replaceChildren(...keys);
  const shown = viewer.shapes.filter((shape) => shape.style).length.toLocaleString("en");
  byId("shown").textContent = data.summarised ? "" : `${shown} of ${viewer.shapes.length.toLocaleString("en")} crowns shown`;
}

function squareCard(square) {
  const { density } = square, commonest = groupings.length ? element("p", {}, "Commonest: ", nameNode(entryOf(square, groupings[0]))) : "";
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
