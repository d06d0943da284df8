// Building elements. Strings among the children become text nodes, so nothing here can parse a
// user's text as markup.

export const byId = (id) => document.getElementById(id);

/**
 * Attributes named `on…` are listeners. Attributes and children that are false, null or undefined
 * are left out.
 */
function fill(node, attributes, children) {
  const isGiven = (value) => value !== false && value != null;
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isGiven(value)) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter(isGiven));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const swatch = (colour) => html("span", { class: "swatch", style: `--colour: ${colour}` });
