"use strict";
const { map: ground, lists, colours, live } = JSON.parse(document.getElementById("content").textContent);
const TAP_PIXELS = 24, DOT_PIXELS = 3.5, ROOM_PIXELS = 18, PICTURE_PIXELS = 240;
const CARDS_A_TIME = 24, RELOAD_SECONDS = 15;
const model = document.querySelector(".card");
const places = lists.places.filter(place => place.xy);
const hiddenLabels = new Set();
const overlays = [];
let map, marks, chosen;

for (const place of places) {
  const box = place.box = [...place.xy, ...place.xy];
  for (const ring of place.rings) ring.forEach((value, at) => {
    box[at % 2] = Math.min(box[at % 2], value);
    box[2 + at % 2] = Math.max(box[2 + at % 2], value);
  });
}

// `view` is the metres at the canvas's top left, and the pixels in a metre.
function path(rings, [left, top, zoom]) {
  const found = new Path2D();
  for (const ring of rings) {
    for (let at = 0; at < ring.length; at += 2) {
      found[at ? "lineTo" : "moveTo"]((ring[at] - left) * zoom, (top - ring[at + 1]) * zoom);
    }
    found.closePath();
  }
  return found;
}

// A patch that is too small to see is a dot, and a place that is no patch is a ring.
function paint(context, place, view, fill, halo) {
  const [left, top, zoom] = view, [west, south, east, north] = place.box;
  const isDot = Math.max(east - west, north - south) * zoom < 2 * DOT_PIXELS;
  const shape = isDot ? new Path2D() : path(place.rings, view);
  if (isDot) shape.arc((place.xy[0] - left) * zoom, (top - place.xy[1]) * zoom, DOT_PIXELS, 0, 7);
  context.fillStyle = colours[place.label];
  context.globalAlpha = !place.rings.length ? 0 : isDot ? 1 : fill;
  context.fill(shape, "evenodd");
  context.globalAlpha = place.rings.length || halo ? 1 : 0.5;
  for (const [colour, width] of [halo ? ["#fff", 7] : ["#0009", 2.6], [colours[place.label], 1.6]]) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    context.stroke(shape);
  }
}

// Where dots would cover the field, patches keep their true size, and so show how dense they are.
function paintPlain(context, place, view) {
  const shape = path(place.rings, view);
  const colour = colours[place.label];
  Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: 0.5, globalAlpha: 1 });
  context.fill(shape, "evenodd");
  context.stroke(shape);
}

// For a place that has no crop of its own.
async function fromMosaic(place) {
  const [west, south, east, north] = place.box, canvas = document.createElement("canvas");
  canvas.width = canvas.height = PICTURE_PIXELS;
  await Promise.all(overlays.map(each => each.getElement().decode()));
  const first = overlays[0], cell = (first.getBounds().getEast() - first.getBounds().getWest()) / first.getElement().naturalWidth;
  const side = Math.max(1.5 * (east - west), 1.5 * (north - south), 60 * cell), zoom = PICTURE_PIXELS / side;
  const left = (west + east - side) / 2, top = (south + north + side) / 2, context = canvas.getContext("2d");
  for (const overlay of overlays) {
    const { lng: x, lat: y } = overlay.getBounds().getNorthWest(), { lng: right, lat: bottom } = overlay.getBounds().getSouthEast();
    context.drawImage(overlay.getElement(), (x - left) * zoom, (top - y) * zoom, (right - x) * zoom, (y - bottom) * zoom);
  }
  paint(context, place, [left, top, zoom], 0);
  return canvas.toDataURL();
}

function card(content) {
  const figure = model.cloneNode(true), part = selector => figure.querySelector(selector);
  for (const [selector, text] of Object.entries({ b: content.label, i: content.title, span: content.words, ".frame": content.frame })) {
    part(selector).textContent = text;
  }
  part("img").removeAttribute("src");
  if (content.picture) part("img").src = content.picture;
  else if (content.xy && overlays.length) fromMosaic(content).then(picture => { part("img").src = picture; });
  else part("img").src = content.link;
  part(".frame").href = content.link;
  part("p").hidden = !content.at;
  part(".navigate").search = `api=1&destination=${content.at}`;
  // Apple's devices do not know geo:.
  part(".offline").href = /iPhone|iPad|Mac/.test(navigator.userAgent) ? `maps://?daddr=${content.at}` : `geo:${content.at}?q=${content.at}`;
  part(".show").hidden = !content.xy || content === chosen;
  part(".show").onclick = () => {
    const [west, south, east, north] = content.box;
    map.fitBounds([[south - 2, west - 2], [north + 2, east + 2]], { animate: false });
    choose(content);
  };
  return figure;
}

function choose(place) {
  const sheet = document.getElementById("chosen");
  chosen = place;
  sheet.hidden = !place;
  marks.redraw();
  if (!place) return;
  sheet.lastChild.replaceChildren(card(place));
  const y = map.getContainer().getBoundingClientRect().top + map.latLngToContainerPoint([place.xy[1], place.xy[0]]).y;
  const free = sheet.getBoundingClientRect().top - 2 * TAP_PIXELS;
  if (y < 0 || y > free) scrollBy(0, y - free / 1.5);
}

// The smallest patch under the finger, or else the nearest place.
function tapped({ lng: x, lat: y }) {
  const zoom = 2 ** map.getZoom(), context = document.createElement("canvas").getContext("2d");
  let best, nearest = TAP_PIXELS / zoom;
  for (const place of places) {
    const [west, south, east, north] = place.box;
    if (hiddenLabels.has(place.label) || Math.max(west - x, x - east, south - y, y - north) > nearest) continue;
    let distance = context.isPointInPath(path(place.rings, [x, y, 1000]), 0, 0, "evenodd") ? 0 : Math.hypot(place.xy[0] - x, place.xy[1] - y);
    for (const ring of place.rings) for (let at = 0; at < ring.length; at += 2) {
      distance = Math.min(distance, Math.hypot(ring[at] - x, ring[at + 1] - y));
    }
    if (distance <= nearest) [best, nearest] = [place, distance];
  }
  return best;
}

function drawTile({ x, y, z }) {
  const canvas = document.createElement("canvas"), side = 256, zoom = 2 ** z, context = canvas.getContext("2d");
  const view = [x * side / zoom, -y * side / zoom, zoom], [left, top] = view, margin = 12 / zoom;
  canvas.width = canvas.height = side * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  // The mosaic also has the pictures that were too poor to check.
  const unseen = path(ground.seen, view), stripes = new Path2D();
  unseen.rect(-1, -1, side + 2, side + 2);
  for (let at = -side; at < side; at += 16) { stripes.moveTo(at, 0); stripes.lineTo(at + side, side); }
  context.save();
  context.clip(unseen, "evenodd");
  Object.assign(context, { strokeStyle: "#aab0ad", lineWidth: 3 });
  context.stroke(stripes);
  context.restore();
  const crowded = ground.area * zoom ** 2 < ROOM_PIXELS ** 2 * places.length;
  for (const place of places) {
    const [west, south, east, north] = place.box;
    const apart = Math.max(left - east, west - left - side / zoom, south - top, top - side / zoom - north);
    if (apart > margin || hiddenLabels.has(place.label)) continue;
    if (crowded && place.rings.length && place !== chosen) paintPlain(context, place, view);
    else paint(context, place, view, z < 5 ? 0.5 : 0.2, place === chosen);
  }
  return canvas;
}

if (ground) {
  map = L.map("map", { crs: L.CRS.Simple, minZoom: -12, maxZoom: 9, zoomSnap: 0.25, attributionControl: false, fadeAnimation: false });
  const size = ({ bounds: [low, high] }) => (high[0] - low[0]) * (high[1] - low[1]);
  const largest = [...ground.overlays].sort((a, b) => size(b) - size(a))[0];
  map.fitBounds(largest ? largest.bounds : L.latLngBounds(places.map(({ xy }) => [xy[1], xy[0]])).pad(0.2), { maxZoom: largest ? 9 : 3 });
  overlays.push(...ground.overlays.map(each => L.imageOverlay(each.picture, each.bounds).addTo(map)));
  map.createPane("marks").style.zIndex = 450;
  marks = Object.assign(L.gridLayer({ pane: "marks", minZoom: -12 }), { createTile: drawTile }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.on("click", event => choose(tapped(event.latlng)));
  document.getElementById("close").onclick = () => choose();
  for (const box of document.querySelectorAll("#areas input")) {
    (box.onchange = () => { hiddenLabels[box.checked ? "delete" : "add"](box.value); marks.redraw(); })();
  }
  const [north, east, zoom] = location.hash.slice(1).split(",").map(Number);
  if (Number.isFinite(zoom)) map.setView([north, east], zoom, { animate: false });
}

for (const [name, contents] of Object.entries(lists)) {
  if (!contents.length) continue;
  const list = document.getElementById(name), more = document.getElementById(`more-${name}`);
  list.replaceChildren();
  (more.onclick = () => {
    list.append(...contents.slice(list.children.length, list.children.length + CARDS_A_TIME).map(card));
    more.hidden = list.children.length === contents.length;
  })();
}

if (live) setInterval(() => {
  if (chosen) return;
  if (map) history.replaceState(null, "", `#${map.getCenter().lat},${map.getCenter().lng},${map.getZoom()}`);
  location.reload();
}, 1000 * RELOAD_SECONDS);
