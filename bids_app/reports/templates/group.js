const OFFSET = 2000, FLAG = 2 ** 15; // as in explorer.py
const MOST_COLUMNS = 7;

// The page may have been sent on without its folder of figures.
for (const link of document.querySelectorAll("a.file")) link.href = link.previousElementSibling.src;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint16Array(await new Response(stream).arrayBuffer());
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function breakable(cell, name) {
  // In a parcel's name, such as LH_VisCent_1, what lies between underscores is one word.
  const breaks = name.includes("_") ? /(?<=[ _-])/ : /(?<=[ -])|(?<=[a-z]{2})(?=[A-Z][a-z])/;
  for (const piece of name.split(breaks)) cell.append(piece, element("wbr"));
  return cell;
}

const valueOf = (code) => (code % FLAG ? ((code % FLAG) - OFFSET) / 1000 : NaN);

// Fills the two menus, and calls `show` with the chosen pair and all those of its training set.
async function offerPairs(section, data, show) {
  const codes = await unpack(data.values);
  const pairs = data.pairs.map(([train, test, score], row) => {
    return { train, test, score, codes: codes.subarray(row * data.width, (row + 1) * data.width) };
  });
  const [trains, tests] = section.querySelectorAll("select");
  const options = (names) => names.map((name) => new Option(name, name));
  const update = () => {
    const own = pairs.filter((pair) => pair.train === trains.value);
    const chosen = own.find((pair) => pair.test === tests.value) ?? own[0];
    tests.replaceChildren(...options(own.map((pair) => pair.test)));
    tests.value = chosen.test;
    section.querySelector(".score").textContent = chosen.score && `Its score: ${chosen.score}.`;
    show(chosen, own);
  };
  trains.append(...options([...new Set(pairs.map((pair) => pair.train))]));
  for (const menu of [trains, tests]) menu.addEventListener("input", update);
  section.hidden = !pairs.length;
  if (pairs.length) update();
  section.dataset.ready = "";
}

function paint(canvas, atlas, picture, colourOf) {
  [canvas.height, canvas.width] = atlas.picture.size;
  const image = new ImageData(canvas.width, canvas.height);
  const palette = [[219, 219, 219], ...atlas.parcels.map((_, parcel) => colourOf(parcel) ?? [219, 219, 219])];
  picture.shade.forEach((shade, pixel) => {
    const colour = palette[picture.parcels[pixel]];
    for (let band = 0; band < 3; band++) image.data[4 * pixel + band] = (colour[band] * shade) / 64;
    image.data[4 * pixel + 3] = shade ? 255 : 0;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

async function showParcels(section, atlas, picture) {
  const data = JSON.parse(section.dataset.content);
  const [table, filter] = [section.querySelector("table"), section.querySelector("input")];
  const known = Object.entries({ Parcel: atlas.parcels, Network: atlas.networks, "x, y, z (mm)": atlas.centres });
  const details = Object.fromEntries(known.filter(([, column]) => column.some(Boolean)));
  const [low, high] = data.limits.map((limit) => limit / (data.percent ? 100 : 1));
  const format = (value) =>
    isNaN(value) ? "n/a" : data.percent ? `${(100 * value).toFixed(1)}%` : value.toFixed(2).replace("-", "−");
  let shown, parcel = -1;

  function showPlace() {
    for (const row of table.tBodies[0].rows) row.classList.toggle("current", row.parcel === parcel);
    const centre = atlas.centres[parcel] ? `, at ${atlas.centres[parcel]} (${atlas.space})` : "";
    const unseen = picture && !picture.parcels.includes(parcel + 1) ? " These views do not show it." : "";
    section.querySelector(".chosen").textContent =
      parcel < 0 ? "" : `No. ${parcel + 1}: ${atlas.parcels[parcel]}${centre}.${unseen}`;
    if (!picture) return;
    paint(section.querySelector("canvas"), atlas, picture, (own) => {
      const share = Math.min(Math.max((valueOf(shown.codes[own]) - low) / (high - low), 0), 1);
      const colour = atlas.colours[Math.round(share * (atlas.colours.length - 1))];
      if (parcel < 0) return colour;
      return own === parcel ? [213, 94, 0] : colour?.map((value) => 190 + value / 4);
    });
  }

  function applyFilter() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isNumber = words.length === 1 && /^\d+$/.test(words[0]);
    for (const row of table.tBodies[0].rows) {
      const names = `${atlas.parcels[row.parcel]} ${atlas.networks[row.parcel] ?? ""}`.toLowerCase();
      row.hidden = isNumber ? row.parcel + 1 !== Number(words[0]) : !words.every((word) => names.includes(word));
    }
    section.querySelector(".none").hidden = Boolean(table.querySelector("tbody tr:not([hidden])"));
  }

  function fill(chosen, own) {
    shown = chosen;
    const columns = own.length <= MOST_COLUMNS ? own : [...new Set([own[0], chosen])];
    const head = table.tHead.rows[0], sorted = head.querySelector("[aria-sort]");
    const names = Object.keys(details);
    const heading = (title, className) => {
      const cell = element("th", "", className);
      cell.append(breakable(element("button"), title));
      return cell;
    };
    head.replaceChildren(heading("No."), ...names.map((title) => heading(title, "text")), ...columns.map((pair) => heading(pair.test)));
    const rows = atlas.parcels.flatMap((_, position) => {
      if (!columns.some((pair) => pair.codes[position])) return [];
      const row = Object.assign(element("tr"), { parcel: position, tabIndex: 0 });
      const texts = Object.values(details).map((column) => column[position]);
      row.append(element("td", position + 1), ...texts.map((text) => breakable(element("td", "", "text"), text)));
      for (const { codes } of columns) row.append(element("td", format(valueOf(codes[position])), codes[position] >= FLAG ? "significant" : ""));
      return [row];
    });
    table.tBodies[0].replaceChildren(...rows);
    if (sorted) {
      // A training set without the column that was sorted by has the chosen test in its place.
      const title = (cell) => cell.textContent.replace("†", "");
      const same = [...head.cells].find((cell) => title(cell) === title(sorted)) ?? head.cells[1 + names.length + columns.indexOf(chosen)];
      same.setAttribute("aria-sort", sorted.getAttribute("aria-sort"));
      sortRows(same);
    }
    applyFilter();
    showPlace();
  }

  const choose = (event) => {
    const row = event.target.closest("tr");
    if (!row || (event.key && event.key !== "Enter")) return;
    parcel = row.parcel === parcel ? -1 : row.parcel;
    showPlace();
  };
  for (const type of ["click", "keydown"]) table.tBodies[0].addEventListener(type, choose);
  filter.addEventListener("input", applyFilter);
  if (picture) {
    const [start, ramp, end] = section.querySelector(".ramp").children;
    [start.textContent, end.textContent] = [low, high].map(format);
    ramp.style.background = `linear-gradient(to right, ${atlas.colours.map((colour) => `rgb(${colour})`)})`;
  }
  await offerPairs(section, data, fill);
}

for (const section of document.querySelectorAll(".curves")) {
  offerPairs(section, JSON.parse(section.dataset.content), ({ codes }) => {
    const points = Array.from(codes, (code, step) => [Math.max(step - 1, 0) / (codes.length - 2), -valueOf(code)]);
    section.querySelector("polyline").setAttribute("points", points.join(" "));
  });
}

(async () => {
  const atlas = JSON.parse(document.querySelector("#atlas")?.dataset.content ?? "{}");
  const picture = atlas.picture && { parcels: await unpack(atlas.picture.parcels), shade: await unpack(atlas.picture.shade) };
  for (const section of document.querySelectorAll(".parcels")) await showParcels(section, atlas, picture);
})();
