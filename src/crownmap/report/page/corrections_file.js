// Edits as the rows of corrections.csv, and back. Rows meet crowns by place, so they outlast a new run.
"use strict";
const COLUMNS = ["indvdID", "taxonID", "scientificName", "review", "epsg", "WKT", "plantStatus", "plot", "mapped_WKT"];
const REVIEWS = ["rejected", "drawn", "renamed", "confirmed", "resized", "marked", "kept", "checked"];
const TYPED_REVIEWS = new Map([["notatree", "rejected"], ["dead", "marked"]]); // as one might write in a spreadsheet
const STATUSES = new Map([["dead", "Dead"], ["live", "Live"], ["alive", "Live"]]);
const SAME_CROWN_IOU = 0.4;
const FORMULA = /^[=+\-@\t\r]/;

function wktOf(points) {
  const ring = [...points, ...points.slice(0, 2)].map((value, index) => value.toFixed(2) + (index % 2 ? "," : ""));
  return `POLYGON ((${ring.join(" ").slice(0, -1)}))`;
}

function pointsOf(wkt) {
  const corners = wkt.match(/^\s*(?:MULTI)?POLYGON\s*Z?\s*\([\s(]+([^()]+)\)/i)?.[1].split(",") ?? [];
  const points = corners.slice(0, -1).flatMap((corner) => [0, 1].map((axis) => Number(corner.trim().split(/\s+/)[axis])));
  return points.length >= 6 && points.every(Number.isFinite) ? points : null;
}

function rowOf(view, indvdID, review, points, more = {}) {
  const blank = Object.fromEntries(COLUMNS.map((name) => [name, ""]));
  return { ...blank, indvdID: String(indvdID), review, epsg: String(view.epsg ?? ""), WKT: wktOf(points), plot: view.name, ...more };
}

function editRow({ crown, taxon, confirmed, status = "", points, rejected }) {
  if (rejected) return rowOf(crown.view, crown.id, "rejected", crown.points);
  const review = crown.isDrawn ? "drawn" : taxon ? (confirmed ? "confirmed" : "renamed") : points ? "resized" : "marked";
  const more = { taxonID: taxon?.code ?? "", scientificName: taxon?.name ?? "", plantStatus: status };
  return rowOf(crown.view, crown.id, review, points ?? crown.points, { ...more, mapped_WKT: points && !crown.isDrawn ? wktOf(crown.points) : "" });
}

function rowsOfEdits({ crowns, areas, strays }) {
  const checked = areas.map(({ view, box }) => rowOf(view, `checked-${Math.round(box[0])}-${Math.round(box[1])}`, "checked", cornersOf(box)));
  return [...strays, ...[...crowns.values()].map(editRow), ...checked];
}

// Untouched crowns on checked areas teach the detector. Those beside an edit keep it from landing on a neighbour.
async function keptRows({ crowns, areas }) {
  const around = [...crowns.values()].flatMap((edit) => [edit.crown, edited(edit)]), kept = new Map();
  for (const { view, box } of [...areas, ...around]) {
    for (const crown of await crownsMeeting(view, box)) if (!crowns.has(crown.key)) kept.set(crown.key, rowOf(view, crown.id, "kept", crown.points));
  }
  return [...kept.values()];
}

// The rows that this map was made with come first, so that one file holds every round.
async function correctionsCsv(state) {
  const applied = new Set(data.applied.map(({ indvdID }) => indvdID));
  const rows = [...data.applied, ...rowsOfEdits(state), ...(await keptRows(state)).filter(({ indvdID }) => !applied.has(indvdID))];
  const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((name) => row[name] ?? ""))];
  return `\ufeff${lines.map((line) => line.map(cell).join(",")).join("\r\n")}\r\n`;
}

// Throws an Error that a reader can act on.
function readCorrections(text) {
  const keyOf = (words) => words.toLowerCase().replace(/[\s_.-]/g, ""), headerOf = (cells) => cells.map(keyOf);
  const isHeader = (cells) => ["review", "wkt"].every((name) => headerOf(cells).includes(name));
  const table = [",", ";", "\t", "|"].map((separator) => d3.dsvFormat(separator).parseRows(text)).find((own) => own.some(isHeader));
  if (!table) throw new Error("it has no columns review and WKT. Choose a corrections.csv that this page saved, as CSV in UTF-8");
  const first = table.findIndex(isHeader), header = headerOf(table[first]);
  return table.flatMap((cells, line) => {
    if (line <= first || isHeader(cells) || !cells.some((cell) => cell.trim())) return [];
    const value = (name) => (cells[header.indexOf(keyOf(name))] ?? "").trim().replace(/^'(?=[=+\-@])/, "");
    const row = Object.fromEntries(COLUMNS.map((name) => [name, value(name)]));
    const typed = keyOf(row.review), isNamed = row.taxonID || row.scientificName;
    row.plantStatus = typed === "dead" ? "Dead" : STATUSES.get(row.plantStatus.toLowerCase()) ?? row.plantStatus;
    row.review = TYPED_REVIEWS.get(typed) ?? (typed || (isNamed ? "renamed" : row.plantStatus && "marked"));
    row.epsg = row.epsg.replace(/^EPSG:|[.,]0+$/gi, "");
    const fault = [
      !REVIEWS.includes(row.review) && `the review “${row.review}”, which is none of ${REVIEWS.join(", ")}`,
      !(pointsOf(row.WKT) && pointsOf(row.mapped_WKT || row.WKT)) && "no whole polygon in WKT",
      !["", "Dead", "Live"].includes(row.plantStatus) && `the plantStatus “${row.plantStatus}”, which is neither Dead nor Live`,
      !/^\d*$/.test(row.epsg) && `the epsg “${row.epsg}”, which is no code`,
      ["renamed", "confirmed"].includes(row.review) && !isNamed && `the review ${row.review} but no name`,
      isNamed && taxaMeant(row.taxonID, row.scientificName).length > 1 && `the taxonID ${row.taxonID}, which is not ${row.scientificName}`,
      (row.taxonID + row.scientificName).includes("\ufffd") && "letters that are not UTF-8",
    ].find(Boolean);
    if (fault) throw new Error(`row ${line + 1} has ${fault}. Mend it and load the file again`);
    return [row];
  });
}

function iouOf(one, other) {
  const common = boxArea(sharedBox(one, other));
  return common / (boxArea(one) + boxArea(other) - common);
}

// Whether this map was made with a row. Rounds are merged, so the applied row may say more than it does.
const appliedRows = data.applied.map((row) => ({ row, box: boxOf(pointsOf(row.WKT) ?? []) }));
function isApplied(row) {
  const own = boxOf(pointsOf(row.WKT)), kind = ({ review }) => (["rejected", "checked", "kept"].includes(review) ? review : "");
  const says = (other, name) => !row[name] || row[name] === other[name];
  const sameName = (other) => says(other, "taxonID") || (row.scientificName && says(other, "scientificName"));
  return appliedRows.some(({ row: other, box }) => boxesMeet(box, own) && iouOf(box, own) > 0.98 && kind(row) === kind(other) && sameName(other) && says(other, "plantStatus"));
}

// The crown that each row is about. A crown takes the rows of one id, which are its rounds of correction.
async function crownsOfRows(placed) {
  const pairs = [], crowns = new Map(), taken = new Map();
  for (const { row, views } of placed.filter(({ row }) => !["checked", "drawn"].includes(row.review))) {
    for (const box of [row.mapped_WKT, row.WKT].filter(Boolean).map((wkt) => boxOf(pointsOf(wkt)))) {
      for (const view of views) for (const crown of await crownsMeeting(view, box)) pairs.push({ row, crown, iou: iouOf(box, crown.box) });
    }
  }
  for (const { row, crown } of pairs.filter(({ iou }) => iou >= SAME_CROWN_IOU).sort((a, b) => b.iou - a.iou)) {
    if (crowns.has(row) || (taken.get(crown.key) ?? row.indvdID) !== row.indvdID) continue;
    crowns.set(row, crown);
    taken.set(crown.key, row.indvdID);
  }
  return crowns;
}

// The state that rows describe, leaving out those that this map was made with.
async function editsOfRows(rows) {
  const state = { crowns: new Map(), areas: [], strays: [] }, drawn = new Map();
  const liesOn = (row, view) => row.epsg === String(view.epsg ?? "") && (row.epsg || [view.name, ""].includes(row.plot));
  const placed = rows.filter((row) => row.review !== "kept" && !isApplied(row)).map((row) => {
    const points = pointsOf(row.WKT), box = boxOf(points);
    return { row, points, box, views: data.views.filter((view) => liesOn(row, view) && boxesMeet(view.bounds, box)) };
  });
  const mapped = await crownsOfRows(placed);
  for (const { row, points, box, views } of placed) {
    const view = views.find(({ name }) => name === row.plot) ?? views[0];
    if (view && row.review === "drawn") drawn.set(row.indvdID, drawnCrown(view, points, row.indvdID));
    const crown = view && (drawn.get(row.indvdID) ?? mapped.get(row));
    if (view && row.review === "checked") state.areas.push({ view, box });
    else if (!crown) state.strays.push(row);
    else {
      const edit = { ...state.crowns.get(crown.key), crown, rejected: row.review === "rejected" };
      if (row.taxonID || row.scientificName) Object.assign(edit, { taxon: taxonOf(row.taxonID, row.scientificName), confirmed: row.review === "confirmed" });
      if (row.mapped_WKT || row.review === "resized") edit.points = points;
      if (row.plantStatus) edit.status = row.plantStatus;
      state.crowns.set(crown.key, edit);
    }
  }
  return state;
}
