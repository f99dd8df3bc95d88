// A reader's edits, saved as a table of crowns that `adapt` and `train species` read.
"use strict";
const corrections = new Map();
let unsaved = false;

function correct(view, crown, review, taxon) {
  if (review) corrections.set(crown, { view, review, taxon });
  else corrections.delete(crown);
  unsaved = corrections.size > 0;
  byId("save").disabled = !unsaved;
  byId("save").textContent = `Save ${corrections.size} correction${corrections.size === 1 ? "" : "s"}`;
}

// A known taxon by code or name; anything else is a new one.
function taxonFor(typed) {
  const text = typed.trim();
  const known = data.taxa.find(({ code, name, label }) => [code, name, label].some((own) => own.toLowerCase() === text.toLowerCase()));
  return known || { code: text, name: text.includes(" ") ? text : "", label: text };
}

function csvCell(value) {
  const text = String(value ?? "");
  return `"${(/^[=+\-@\t\r]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

function saveCorrections() {
  const rows = [["indvdID", "taxonID", "scientificName", "review", "epsg", "WKT"]];
  for (const [crown, { view, review, taxon }] of corrections) {
    const place = (value, index) => (value + view.bounds[index % 2]).toFixed(2) + (index % 2 ? "," : "");
    const ring = [...crown.points, ...crown.points.slice(0, 2)].map(place).join(" ").slice(0, -1);
    rows.push([crown.id, taxon?.code, taxon?.name, review, view.epsg, `POLYGON ((${ring}))`]);
  }
  const text = rows.map((row) => row.map(csvCell).join(",")).join("\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", text, "\r\n"], { type: "text/csv" }));
  element("a", { href, download: "corrections.csv" }).click();
  unsaved = false;
}

byId("save")?.addEventListener("click", saveCorrections);
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
