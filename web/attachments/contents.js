// Text, tables and images as elements.

const FIRST_CHARACTERS = 20_000;
const FIRST_CELLS = 1000;

// Shows the first `count` of `total` things, and more of them on request.
function inParts(count, total, noun, show) {
  const box = element("div.content", { tabIndex: 0 });
  const fill = (shown) => {
    const more = button(`Show more (${counted(total - shown, noun)} left)`, () => {
      fill(4 * shown);
      box.focus();
    });
    box.replaceChildren(show(shown), shown < total ? more : "");
  };
  fill(count);
  return box;
}

function textContent({ text }) {
  const show = (count) => element("pre", {}, prose(text.slice(0, count)));
  return inParts(FIRST_CHARACTERS, text.length, "character", show);
}

function tableContent({ columns, rows }) {
  const isNumeric = columns.map(
    (_, at) => typeof rows.find((row) => row[at] !== null)?.[at] === "number",
  );
  const cell = (value, at) =>
    typeof value === "number"
      ? element("td.number", { title: String(value) }, formatValue(value))
      : element(
          isNumeric[at] ? "td.number" : "td",
          {},
          value === null ? muted("–") : prose(String(value)),
        );
  const title = (name, at) => element(isNumeric[at] ? "th.number" : "th", {}, name);
  const show = (count) =>
    element(
      "table",
      {},
      element("tr", {}, columns.map(title)),
      rows.slice(0, count).map((row) => element("tr", {}, row.map(cell))),
    );
  return inParts(Math.ceil(FIRST_CELLS / columns.length), rows.length, "row", show);
}

function imageContent({ type, data, caption }, name) {
  const image = element("img", {
    alt: spelled(caption ?? name),
    src: `data:${type};base64,${data}`,
  });
  image.onload = () => image.classList.toggle("small", image.naturalHeight < image.clientHeight);
  return element("div.picture", {}, image, caption && element("p", {}, prose(caption)));
}

function attachmentContent(item, name) {
  return { text: textContent, table: tableContent, image: imageContent }[item.kind](item, name);
}
