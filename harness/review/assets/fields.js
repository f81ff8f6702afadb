"use strict";
// Users' text and model output reach the page as text nodes alone.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

function element(tag, content = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const each of [content].flat()) made.append(each);
  return made;
}

// By most of its words. A browser goes by the first, which in Arabic is often a Latin brand name.
function direction(text) {
  const words = text.match(/[\p{L}\p{M}]+/gu) ?? [];
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 ? "rtl" : lead < 0 ? "ltr" : "auto";
}

// JSON runs from left to right, and each string in it runs its own way.
function jsonNodes(text) {
  if (!RIGHT_TO_LEFT.test(text)) return [text];
  const pieces = text.split(/("(?:[^"\\]|\\.)*")/);
  return pieces.map((piece, at) => (at % 2 ? element("bdi", piece, { dir: direction(piece) }) : piece));
}

function textNodes(text, tag) {
  if (!RIGHT_TO_LEFT.test(text)) return [element(tag, text)];
  const drawn = (line) => element("span", element(tag, line), { className: "line", dir: direction(line) });
  return text.split("\n").map(drawn);
}

function fill(list, fields) {
  list.replaceChildren();
  for (const field of fields ?? [{ text: "No usable answer.", telling: false }]) {
    const { name = "", text, image, telling, differs, json, fault } = field;
    const tag = telling && differs ? "mark" : "span";
    const value = element("dd", [], { className: json ? "json" : "" });
    if (image) value.append(element("img", [], { src: image, alt: name }));
    else if (text) value.append(element("span", json ? element(tag, jsonNodes(text)) : textNodes(text, tag)));
    if (fault) value.append(element("p", `⚠ ${fault}`, { className: "fault" }));
    value.classList.toggle("soft", telling === false);
    list.append(element("dt", name), value);
  }
}
