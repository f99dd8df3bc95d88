// The page's data, and the small parts that every page is built of.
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

const button = (label, onclick, properties = {}) => element("button", { type: "button", onclick, ...properties }, label);
const counted = (count, thing, things = `${thing}s`) => `${count.toLocaleString("en")} ${count === 1 ? thing : things}`;

function download(blob, name) {
  element("a", { href: URL.createObjectURL(blob), download: name }).click();
}
