// Making elements. Text from the runs enters the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

// Control characters are spelled out, as they are in the terminal, unless they are among `kept`.
function spelled(text, kept = "") {
  return text.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    if (kept.includes(character)) return character;
    if (character === "\n") return "\\n";
    return character < "\x80" ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

// `kind` is a tag with its classes, as in "span.muted".
function element(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.className = classes.join(" ");
  for (const child of children.flat()) {
    if (child) made.append(typeof child === "string" ? spelled(child) : child);
  }
  return made;
}

const muted = (text) => element("span.muted", {}, text);
const prose = (text) => document.createTextNode(spelled(text, "\n\r\t"));

function button(text, onclick, label) {
  const described = label && { ariaLabel: spelled(label), title: spelled(label) };
  return element("button", { type: "button", onclick, ...described }, text);
}

function swatch(color) {
  const made = element("span.swatch", {});
  made.style.background = color;
  return made;
}

function tableRow(tag, cells) {
  return element(
    "tr",
    {},
    cells.map((cell) => element(tag, {}, cell)),
  );
}

// These two leave alone what is right already, so that an update keeps the focus and a selection.
function setText(node, text) {
  if (node.textContent !== spelled(text)) node.textContent = spelled(text);
}

function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// Gives a function that says whether its arguments differ from those of its last call.
function changeDetector() {
  let last;
  return (...now) => {
    const isSame =
      last?.length === now.length && now.every((item, at) => Object.is(item, last[at]));
    last = now;
    return !isSame;
  };
}

function download(address, name) {
  element("a", { href: address, download: name.replace(/[^\p{L}\p{N}.-]+/gu, "_") }).click();
}

function downloadText(text, type, name) {
  const address = URL.createObjectURL(new Blob([text], { type }));
  download(address, name);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
