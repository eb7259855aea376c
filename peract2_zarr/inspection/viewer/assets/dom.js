// Text from the data only ever becomes text nodes and attribute values.

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, attributes = {}, ...children) {
  const isShape = ["svg", "g", "line", "circle", "polygon", "path"].includes(tag);
  const node = isShape ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

/** A long name loses its middle, since names differ at their start or at their end. */
function cutInTheMiddle(text, className) {
  const letters = [...text];
  const start = letters.splice(0, Math.max(letters.length - 9, 0)).join("");
  return make("span", { class: `${className} cut` }, make("span", {}, start), make("span", {}, letters.join("")));
}

function download(name, lines) {
  const href = URL.createObjectURL(new Blob(lines.map((line) => `${line}\n`), { type: "text/plain" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** Say so below each list that goes on beyond its box: scroll bars are often hidden. */
function hintAtScrolling() {
  for (const box of document.querySelectorAll(".scrolls")) {
    box.classList.toggle("more", box.scrollHeight - box.scrollTop - box.clientHeight > 4);
  }
}

/** A value that the browser keeps for this file. Where it refuses to, the page works without. */
class Kept {
  constructor(storageName, name) {
    this.storageName = storageName;
    this.key = `peract2-zarr ${name} ${location.pathname}`;
  }

  read() {
    try {
      return JSON.parse(window[this.storageName].getItem(this.key));
    } catch {
      return null;
    }
  }

  /** Whether it could be kept. */
  write(value) {
    try {
      window[this.storageName].setItem(this.key, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  }
}
