// Two pens with the same calls: a chart is painted with one, and downloaded with the other.
// A path is a flat list of x and y, in which a y of NaN lifts the pen.

const FONT_SIZE = 11;
const FONT_FAMILY = "system-ui, sans-serif";

function tracePath(path, moveTo, lineTo) {
  for (let at = 0, isDown = false; at < path.length; at += 2) {
    const [x, y] = [path[at], path[at + 1]];
    if (!isDown && !Number.isNaN(y)) moveTo(x - 0.01, y); // So that a lone point is a dot.
    isDown = !Number.isNaN(y);
    if (isDown) lineTo(x, y);
  }
}

class CanvasPen {
  // Clears the canvas.
  constructor(canvas) {
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    const font = `${FONT_SIZE}px ${FONT_FAMILY}`;
    Object.assign(this.context, {
      font,
      lineJoin: "round",
      lineCap: "round",
      textBaseline: "middle",
    });
    this.hairline = 1 / devicePixelRatio; // Browsers draw lines of one pixel many times faster.
  }

  #trace(path) {
    const { context } = this;
    context.beginPath();
    tracePath(
      path,
      (x, y) => context.moveTo(x, y),
      (x, y) => context.lineTo(x, y),
    );
  }

  line(path, color, width, opacity = 1, dashes = []) {
    Object.assign(this.context, { strokeStyle: color, lineWidth: width, globalAlpha: opacity });
    this.context.setLineDash(dashes);
    this.#trace(path);
    this.context.stroke();
  }

  area(path, color, opacity = 1) {
    Object.assign(this.context, { fillStyle: color, globalAlpha: opacity });
    this.#trace(path);
    this.context.fill();
  }

  text(text, x, y, color, anchor) {
    const textAlign = anchor === "middle" ? "center" : anchor;
    Object.assign(this.context, { fillStyle: color, globalAlpha: 1, textAlign });
    this.context.fillText(spelled(text), x, y);
  }

  within([x, y, width, height], paint) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(x, y, width, height);
    this.context.clip();
    paint();
    this.context.restore();
  }
}

class SvgPen {
  hairline = 0.75;

  constructor(width, height) {
    Object.assign(this, { width, height });
    this.target = this.root = this.#add("svg", {
      "font-family": FONT_FAMILY,
      "font-size": FONT_SIZE,
    });
  }

  #add(tag, attributes) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    this.target?.append(made);
    return made;
  }

  #steps(path) {
    const steps = [];
    const step = (letter) => (x, y) => steps.push(`${letter}${+x.toFixed(2)} ${+y.toFixed(2)}`);
    tracePath(path, step("M"), step("L"));
    return steps.join("");
  }

  line(path, stroke, width, opacity = 1, dashes = []) {
    if (!path.length) return;
    const style = { "stroke-width": width, "stroke-linejoin": "round", "stroke-linecap": "round" };
    if (dashes.length) style["stroke-dasharray"] = dashes.join(" ");
    this.#add("path", { d: this.#steps(path), fill: "none", stroke, opacity, ...style });
  }

  area(path, fill, opacity = 1) {
    this.#add("path", { d: this.#steps(path), fill, opacity });
  }

  text(text, x, y, fill, anchor) {
    const made = this.#add("text", { x, y: y + 0.35 * FONT_SIZE, fill, "text-anchor": anchor });
    made.textContent = spelled(text).replace(/[\ufffe\uffff]/g, "\ufffd"); // XML has neither.
  }

  within([x, y, width, height], paint) {
    this.target = this.#add("svg", {
      x,
      y,
      width,
      height,
      viewBox: [x, y, width, height].join(" "),
    });
    paint();
    this.target = this.root;
  }

  // The picture, from `top` down to `bottom`, on a background.
  document(top, bottom, background) {
    const [width, height] = [this.width, bottom - top];
    this.root.prepend(this.#add("rect", { y: top, width, height, fill: background }));
    const frame = { width, height, viewBox: [0, top, width, height].join(" ") };
    for (const [name, value] of Object.entries(frame)) this.root.setAttribute(name, value);
    return new XMLSerializer().serializeToString(this.root);
  }
}

const boxPath = (left, top, right, bottom) => [left, top, right, top, right, bottom, left, bottom];

const measuring = new OffscreenCanvas(1, 1).getContext("2d");
measuring.font = `${FONT_SIZE}px ${FONT_FAMILY}`;
const textWidth = (text) => measuring.measureText(text).width;
