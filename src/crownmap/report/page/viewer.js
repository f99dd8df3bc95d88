// The map that every page shares: a chooser of plots, pictures beneath, and shapes drawn on canvas tiles.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes, so names from users' files never become markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function fillSelect(select, entries) {
  const previous = select.value;
  select.replaceChildren(...entries.map(([value, label]) => element("option", { value }, label)));
  if (entries.some(([value]) => String(value) === previous)) select.value = previous;
  select.parentElement.hidden = entries.length < 2;
}

function legendToggle(label, colour, hidden, key, redraw) {
  const box = element("input", { type: "checkbox", checked: !hidden.has(key) });
  box.onchange = () => {
    if (box.checked) hidden.delete(key);
    else hidden.add(key);
    redraw();
  };
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  return element("label", { title: "Show or hide" }, box, swatch, label);
}

// Gives a shape both `points` (x, y pairs in metres) and `box`, whichever of them it came with.
function completed(shape) {
  if (shape.ring) {
    shape.points = shape.ring.map((centimetres) => centimetres / 100);
    const [xs, ys] = [0, 1].map((axis) => shape.points.filter((_, index) => index % 2 === axis));
    shape.box = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  } else {
    const [west, south, east, north] = shape.box;
    shape.points = [west, south, east, south, east, north, west, north];
  }
  return shape;
}

function tracePath(context, points, left, top, scale) {
  context.beginPath();
  for (let i = 0; i < points.length; i += 2) context.lineTo((points[i] - left) * scale, (top - points[i + 1]) * scale);
  context.closePath();
}

function portrait(pictures, crown) {
  const canvas = element("canvas", { width: 240, height: 240 });
  const context = canvas.getContext("2d");
  const [west, south, east, north] = crown.box;
  const side = 1.3 * Math.max(east - west, north - south, 3), scale = 240 / side;
  const left = (west + east - side) / 2, top = (south + north + side) / 2;
  pictures.eachLayer((overlay) => {
    const bounds = overlay.getBounds();
    const [x, y] = [bounds.getWest() - left, top - bounds.getNorth()];
    const [width, height] = [bounds.getEast() - bounds.getWest(), bounds.getNorth() - bounds.getSouth()];
    if (x < side && y < side && x + width > 0 && y + height > 0) {
      context.drawImage(overlay.getElement(), x * scale, y * scale, width * scale, height * scale);
    }
  });
  tracePath(context, crown.points, left, top, scale);
  Object.assign(context, { strokeStyle: "white", lineWidth: 2 }).stroke();
  return canvas;
}

const latLngBounds = ([west, south, east, north]) => [[south, west], [north, east]];

class Viewer {
  // `style(shape)` gives {colour, fill, dashed}, or null to hide the shape. `describe(shape)` gives the card's nodes.
  constructor({ style, describe, changed = () => {}, priority = () => 0 }) {
    Object.assign(this, { style, describe, changed, priority });
    this.map = L.map("map", { crs: L.CRS.Simple, minZoom: -9, maxZoom: 7, zoomSnap: 0.02, zoomDelta: 0.5, attributionControl: false });
    this.map.createPane("pictures").style.zIndex = 100;
    L.control.scale({ imperial: false }).addTo(this.map);
    this.pictures = L.layerGroup().addTo(this.map);
    this.marks = L.layerGroup().addTo(this.map);
    this.shapes = [];
    // One Leaflet path for each crown would be too slow with 25,000.
    const Tiles = L.GridLayer.extend({ createTile: (place) => this.drawTile(place) });
    this.tiles = new Tiles({ minZoom: -9, maxZoom: 7 }).addTo(this.map);
    this.map.on("click", (event) => this.select(this.shapeAt(event.latlng.lng, event.latlng.lat)));
    fillSelect(byId("view"), data.views.map((view, index) => [index, view.name]));
    byId("view").onchange = () => this.showView();
    byId("layer").onchange = () => this.showPictures();
  }

  showView() {
    this.view = data.views[byId("view").value];
    this.shapes = [...this.view.crowns, ...(this.view.cells || [])].map(completed);
    const [west, south, east, north] = this.view.bounds;
    fillSelect(byId("layer"), Object.entries(data.layers).filter(([layer]) => layer in this.view.pictures));
    this.select(null);
    this.showPictures();
    this.map.invalidateSize();
    this.map.fitBounds(latLngBounds([0, 0, east - west, north - south]), { animate: false });
  }

  showPictures() {
    this.pictures.clearLayers();
    for (const piece of this.view.pictures[byId("layer").value] || []) {
      L.imageOverlay(piece.url, latLngBounds(piece.bounds), { pane: "pictures" }).addTo(this.pictures);
    }
    this.redraw();
  }

  redraw() {
    for (const shape of this.shapes) shape.style = this.style(shape);
    // GridLayer.redraw would ask for tiles at the map's fractional zoom.
    this.tiles.remove().addTo(this.map);
    this.changed();
  }

  drawTile({ x, y, z }) {
    const ratio = window.devicePixelRatio || 1;
    const canvas = element("canvas", { width: 256 * ratio, height: 256 * ratio });
    const context = canvas.getContext("2d");
    const scale = 2 ** z, side = 256 / scale, left = x * side, top = -y * side, edge = 3 / scale;
    context.scale(ratio, ratio);
    context.lineWidth = Math.min(Math.max(scale / 4, 0.7), 2.2);
    for (const { box, points, style } of this.shapes) {
      const outside = box[2] < left - edge || box[0] > left + side + edge || box[1] > top + edge || box[3] < top - side - edge;
      if (!style || outside) continue;
      tracePath(context, points, left, top, scale);
      context.strokeStyle = context.fillStyle = style.colour;
      // Far out, crowns are too small for outlines to carry their colour.
      context.globalAlpha = scale < 2 ? Math.max(style.fill, 0.55) : style.fill;
      context.fill();
      context.globalAlpha = 1;
      context.setLineDash(style.dashed ? [6, 4] : []);
      if (style.fill < 0.5) context.stroke();
    }
    return canvas;
  }

  shapeAt(x, y) {
    const size = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const under = this.shapes.filter(({ box, style }) => style && box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
    return under.sort((a, b) => this.priority(b) - this.priority(a) || size(a) - size(b))[0];
  }

  select(shape) {
    this.marks.clearLayers();
    byId("detail").hidden = !shape;
    if (!shape) return;
    const corners = shape.points.flatMap((value, index) => (index % 2 ? [[value, shape.points[index - 1]]] : []));
    L.polygon(corners, { color: "white", weight: 3, fill: false, interactive: false }).addTo(this.marks);
    // The card keeps clear of the crown that it describes.
    const onRight = this.map.latLngToContainerPoint([shape.box[3], shape.box[2]]).x > this.map.getSize().x - 320;
    byId("detail").classList.toggle("left", onRight && this.map.getSize().x > 640);
    const close = element("button", { className: "close", ariaLabel: "Close", onclick: () => this.select(null) }, "×");
    byId("detail").replaceChildren(close, ...this.describe(shape));
  }
}
