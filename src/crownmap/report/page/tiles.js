// A large site's folder of tiles. Each is a script that hands its parts to `tilePart`.
"use strict";
const tileNames = new Set(data.tiles?.names);
const tilePart = (part) => document.currentScript.parts.push(part);

function tilesAmiss() {
  byId("tiles-amiss").hidden = false;
  return [];
}

// The parts of a tile; none where the site has no such tile.
function loadTile(name) {
  if (!tileNames.has(name)) return Promise.resolve([]);
  const script = element("script", { src: `${encodeURIComponent(data.tiles.folder)}/${name}.js?${data.tiles.stamp}`, parts: [] });
  return new Promise((resolve) => {
    script.onload = () => resolve(script.parts.some(({ stamp }) => stamp && stamp !== data.tiles.stamp) ? tilesAmiss() : script.parts);
    script.onerror = () => resolve(tilesAmiss());
    document.head.append(script);
  }).finally(() => script.remove());
}

// Tiles are shown at half their size, which leaves detail for sharp screens and for paper.
const PictureTiles = L.GridLayer.extend({
  initialize(prefix, [coarsest, finest], extent) {
    const zooms = { minZoom: coarsest - 1, maxNativeZoom: finest - 1, maxZoom: ZOOMS.maxZoom };
    L.setOptions(this, { prefix, ...zooms, tileSize: data.tilePixels / 2, bounds: latLngBounds(extent), pane: "pictures", zIndex: 2, keepBuffer: 1 });
  },

  createTile({ x, y, z }, done) {
    const scale = 2 ** (z + 1), side = data.tilePixels / scale, box = [x * side, -(y + 1) * side, (x + 1) * side, -y * side];
    const canvas = element("canvas", { width: data.tilePixels, height: data.tilePixels, box });
    const paint = async ({ url, bounds }) => {
      const image = element("img", { src: url });
      await new Promise((resolve) => (image.onload = resolve));
      paintImage(canvas.getContext("2d"), image, bounds, { box, scale });
    };
    loadTile([this.options.prefix, z + 1, x, y].join("_")).then((pieces) => Promise.all(pieces.map(paint))).then(() => done(null, canvas));
    return canvas;
  },

  paint(context, frame) {
    const coarsestFirst = [...this.getContainer().querySelectorAll("canvas")].sort((a, b) => boxArea(b.box) - boxArea(a.box));
    // A hair's overlap hides the seams.
    for (const tile of coarsestFirst) paintImage(context, tile, grownBox(tile.box, 0.2 / frame.scale), frame);
  },
});
