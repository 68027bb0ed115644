// The same answers, put together from those that src/view/report.c has embedded for each run.

// A spreadsheet would run a cell that starts like a formula.
function csvCell(text) {
  const inert = /^[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

class Report {
  isLive = false;

  constructor({ title, version, x, mean_over, groups, settings, runs, attachments }) {
    Object.assign(this, { title, version, x, meanOver: mean_over, allSettings: settings });
    this.groups = new Map(groups);
    this.parts = runs.map((part) => ({
      ...part,
      series: new Map(
        part.values.series.map(({ name, values }, at) => [
          name,
          { values: values[0], curve: part.curves[at].curves[0] },
        ]),
      ),
      attachments: new Map(),
    }));
    for (const { run, contents, ...more } of attachments) {
      const items = contents.map((answer) => answer.items[0]).sort((a, b) => a.item - b.item);
      this.parts[run].attachments.set(more.name, {
        ...more,
        items: items.filter((item) => !item.error),
      });
    }
    // A run was written before those after it were read, one of which may be its parent.
    const ids = new Map(runs.map(({ run }) => [run.run_id, run.id]));
    for (const { run } of runs) if (run.parent) run.parent.id = ids.get(run.parent.run_id) ?? null;
  }

  async ask(route, parameters) {
    return this[route]({ runs: [...this.parts.keys()], ...parameters });
  }

  runs() {
    return { version: 0, loading: 0, gone: [], runs: this.parts.map((part) => part.run) };
  }

  run({ run }) {
    return this.parts[run].run;
  }

  findings({ run }) {
    return this.parts[run].findings;
  }

  settings() {
    return this.allSettings;
  }

  names({ runs }) {
    const parts = runs.map((id) => this.parts[id]);
    const series = new Set(parts.flatMap((part) => [...part.series.keys()]));
    const attachments = new Map(parts.flatMap((part) => [...part.attachments]));
    return { series: [...series], attachments: [...attachments.values()] };
  }

  values({ runs, name: names }) {
    const valuesOf = (name) => runs.map((id) => this.parts[id].series.get(name)?.values ?? null);
    return { runs, series: names.map((name) => ({ name, values: valuesOf(name) })) };
  }

  curves({ runs, name, mean_over }) {
    if (mean_over) {
      const chosen = new Set(runs);
      const groups = this.groups.get(name)?.groups ?? [];
      return { groups: groups.filter((group) => group.runs.some((id) => chosen.has(id))) };
    }
    const curves = runs.flatMap((id) => this.parts[id].series.get(name)?.curve ?? []);
    const completed = (curve) => ({
      ...curve,
      events: curve.events.map(({ x, event }) => ({
        ...this.parts[curve.run].run.latest_events[event],
        x,
      })),
      parents: this.ancestors(curve.run, name),
    });
    return { curves: curves.map(completed) };
  }

  // Their own curves, up to the step at which the run left them.
  ancestors(id, name) {
    const lines = [];
    const met = new Set([id]);
    let end = Infinity;
    for (let { parent } = this.parts[id].run; this.parts[parent?.id] && !met.has(parent.id); ) {
      const { run, series } = this.parts[parent.id];
      const { x = [], y, step = x, n, mean } = series.get(name)?.curve ?? {};
      end = Math.min(end, parent.step);
      const cut = (values) => values?.filter((_, at) => step[at] < end);
      lines.push({
        run: run.id,
        x: cut(x),
        y: cut(y) ?? [],
        step: cut(step),
        n: cut(n),
        mean: cut(mean),
      });
      met.add(run.id);
      parent = run.parent;
    }
    return lines;
  }

  attachments({ runs, name }) {
    const listOf = (run) => {
      const kept = this.parts[run].attachments.get(name);
      if (!kept) return [];
      const step = kept.items.map((item) => item.step);
      return { run, kind: kept.kind, step, left_out: kept.count - step.length };
    };
    return { runs: runs.flatMap(listOf) };
  }

  contents({ run, name, items }) {
    const kept = this.parts[run].attachments.get(name).items;
    return { items: items.map((item) => ({ ...kept[item], item })) };
  }

  downloadPoints({ runs, name, from = -Infinity, to = Infinity }) {
    const against = this.x === "step" ? [] : [this.x.replace(/^series:/, "")];
    const rows = [["run", "step", ...against, name].map(csvCell)];
    for (const { run, x, y, step = x } of this.curves({ runs, name }).curves) {
      const label = csvCell(this.parts[run].run.name);
      x.forEach((place, at) => {
        const cells = [label, step[at], ...against.map(() => place), y[at]];
        if (place >= from && place <= to) rows.push(cells);
      });
    }
    downloadText(rows.map((row) => `${row.join(",")}\n`).join(""), "text/csv", `${name}.csv`);
  }
}
