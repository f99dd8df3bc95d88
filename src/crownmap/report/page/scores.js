// Matched, missed and extra crowns.
"use strict";
const KINDS = {
  found: { label: "True, found", colour: "#FFFFFF", dashed: true },
  missed: { label: "True, missed", colour: "#F0E442", dashed: true },
  matched: { label: "Predicted, matched", colour: "#56B4E9" },
  extra: { label: "Predicted, extra", colour: "#D55E00" },
};
const HALOS = [["Inner halo", "#CC79A7"], ["Outer halo", "#332288"], ["Edge halo", "#009E73"]];
const hiddenKinds = new Set();

function describe(crown) {
  const nodes = [element("h3", {}, KINDS[crown.kind].label)];
  if (crown.kind !== "extra") nodes.push(element("p", {}, `IoU ${crown.iou.toFixed(2)}`));
  if (!crown.halos) return nodes;
  nodes.push(element("p", {}, `RandCrowns ${crown.rand.toFixed(2)}`));
  HALOS.forEach(([label, color], index) => {
    L.rectangle(latLngBounds(crown.halos[index]), { color, weight: 2, fill: false, interactive: false }).addTo(viewer.marks);
    const key = element("p", {}, `▬ ${label}`);
    key.style.color = color;
    nodes.push(key);
  });
  return nodes;
}

function showLegend() {
  byId("legend").replaceChildren(...Object.entries(KINDS).map(([kind, { label, colour }]) => {
    const count = viewer.shapes.filter((shape) => shape.kind === kind).length;
    return legendToggle(`${label} (${count})`, colour, hiddenKinds, kind, () => viewer.redraw());
  }));
}

const viewer = new Viewer({
  style: ({ kind }) => (hiddenKinds.has(kind) ? null : { ...KINDS[kind], fill: 0.04 }),
  priority: ({ halos }) => (halos ? 1 : 0),
  changed: showLegend,
  describe,
});
viewer.showView();
