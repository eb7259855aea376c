// Text from the data only ever becomes text nodes and attribute values.

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function make(tag, attributes = {}, ...children) {
  const isShape = ["svg", "g", "line", "circle", "polygon"].includes(tag);
  const node = isShape ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

/** Say so wherever a list goes on below its box: scroll bars are often hidden. */
function hintAtScrolling() {
  for (const box of document.querySelectorAll(".scrolls")) {
    box.classList.toggle("more", box.scrollHeight - box.scrollTop - box.clientHeight > 4);
  }
}
