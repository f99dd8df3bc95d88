// The card that opens when a crown is clicked.
"use strict";
const percent = (share) => `${Math.round(100 * share)}%`;

const nameNode = ({ label, italic }) => element(italic ? "i" : "span", {}, label);

function spectrumChart(own, typical, name) {
  const canvas = element("canvas", { width: 544, height: 230, className: "spectrum", ariaLabel: "Spectrum" });
  const context = canvas.getContext("2d");
  const unpack = (text) => [...atob(text)].map((byte) => (byte === "\0" ? null : ((byte.charCodeAt(0) - 1) / 254) ** 2 * data.fullReflectance));
  const curves = [[typical, "#D55E00", `typical ${name}`], [own, "#1d2622", "this crown"]].filter(([text]) => text);
  const peak = Math.ceil(10 * Math.max(...curves.flatMap(([text]) => unpack(text)), 0.01)) / 10;
  const bands = data.wavelengths, first = bands[0], last = bands.at(-1);
  const x = (nm) => 50 + (484 * (nm - first)) / (last - first), y = (value) => 195 - (165 * value) / peak;
  Object.assign(context, { font: "20px system-ui", fillStyle: "#5d6a64", lineWidth: 2.5 });
  context.fillRect(50, 195, 484, 1);
  context.fillText("0", 26, 200);
  context.fillText(percent(peak), 0, 38);
  for (let nm = 500; nm < last; nm += 500) context.fillText(nm + (nm === 500 ? " nm" : ""), x(nm) - 22, 220);
  curves.forEach(([text, colour, label], row) => {
    Object.assign(context, { strokeStyle: colour, fillStyle: colour, textAlign: "right" }).beginPath();
    // The line breaks where water vapour, or the sensor, leaves no bands.
    const values = unpack(text), gap = (index) => values[index - 1] === null || bands[index] - bands[index - 1] > 2.5 * (bands[1] - first);
    values.forEach((value, index) => value !== null && context[gap(index) ? "moveTo" : "lineTo"](x(bands[index]), y(value)));
    context.stroke();
    context.fillText(label, 540, 20 + 24 * row);
  });
  return canvas;
}

function likeliestTable(crown) {
  return element("table", { className: "shares" }, ...crown.likeliest.map(([taxon, share]) => {
    const bar = element("span");
    Object.assign(bar.style, { width: percent(share), background: data.taxa[taxon].colour });
    const name = element("th", {}, element("i", {}, data.taxa[taxon].label));
    return element("tr", {}, name, element("td", { className: "bar" }, bar), element("td", {}, percent(share)));
  }));
}

function reviewControls(viewer, crown) {
  const apply = (review, taxon) => {
    correct(viewer.view, crown, review, taxon);
    viewer.redraw();
    viewer.select(crown);
  };
  const button = (label, onclick) => element("button", { onclick }, label);
  const row = (...nodes) => element("div", { className: "actions" }, ...nodes);
  const edit = corrections.get(crown);
  if (edit) {
    const outcome = `You ${edit.review} this crown${edit.taxon ? ` as ${edit.taxon.label}` : ""}.`;
    return [element("p", {}, outcome), row(button("Undo", () => apply(null)))];
  }
  const name = element("input", { type: "text", id: "new-name", placeholder: "Another species", ariaLabel: "Another species" });
  name.setAttribute("list", "taxa");
  const choices = element("datalist", { id: "taxa" }, ...data.taxa.map(({ label, code }) => element("option", { value: label }, code)));
  const confirm = Object.assign(button("Confirm", () => apply("confirmed", data.taxa[crown.taxon])), { disabled: crown.taxon < 0 });
  const rename = button("Rename", () => name.value.trim() && apply("renamed", taxonFor(name.value)));
  return [row(confirm, button("Reject", () => apply("rejected"))), row(name, choices, rename)];
}

function crownCard(viewer, crown) {
  const answer = data.groupings[0].entries[crown.groups[0]];
  const [west, south, east, north] = crown.box;
  const facts = [
    crown.height != null && `${crown.height.toFixed(1)} m tall`,
    crown.dbh != null && `stem about ${crown.dbh.toFixed(0)} cm`,
    `${((east - west + north - south) / 2).toFixed(1)} m across`,
    `${crown.area} m²`,
    crown.conifer != null && `${percent(crown.conifer)} chance conifer`,
    crown.dead != null && `${percent(crown.dead)} chance dead`,
    crown.set && `${crown.set} plausible tax${crown.set > 1 ? "a" : "on"}`,
    crown.yours ? "Named by you" : crown.sensors && `From ${crown.sensors}`,
  ];
  const compared = crown.likeliest.map(([index]) => data.taxa[index]).find(({ typical }) => typical);
  return [
    element("h3", {}, nameNode(answer)),
    answer.common ? element("p", {}, answer.common) : "",
    element("small", {}, crown.id),
    element("div", { className: "portrait" }, portrait(viewer.pictures, crown), element("div", {}, ...facts.filter(Boolean).map((fact) => element("p", {}, fact)))),
    likeliestTable(crown),
    crown.spectrum ? spectrumChart(crown.spectrum, compared?.typical, compared?.label) : "",
    ...reviewControls(viewer, crown),
  ];
}
