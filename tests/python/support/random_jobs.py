"""Random calls for a job's ranks, and a run log's points in a form that compares bit for bit."""

import math
from collections import defaultdict

import steptally
from support.reference import MEDIA, Histogram, Sample

REDUCERS = ["mean", "sum", "min", "max", "last", "total", "p50", "p12.5", "p99.9", "histogram"]
ACROSS = [*REDUCERS[:4], "spread", "each", "mean_and_spread"]
JPEG = bytes.fromhex("ffd8 ffe0 0002 ffc2 0008 08 0102 0003")  # Only the header is read.


def random_options(draw):
    reduce = tuple(draw.sample(REDUCERS, 3)) if draw.random() < 0.3 else draw.choice(REDUCERS)
    on_step, on_epoch = draw.choice([(True, False), (True, True), (False, True)])
    is_across = "total" not in reduce and "histogram" not in reduce and draw.random() < 0.4
    return {
        "reduce": reduce,
        "across": draw.choice(ACROSS) if is_across else None,
        "on_step": on_step,
        "on_epoch": on_epoch,
        "sync_dist": draw.random() < 0.8,
        "nonfinite": draw.choice(["keep", "skip"]),
    }


def random_value(draw, kind):
    if kind == "int" or (kind == "mixed" and draw.random() < 0.5):
        return draw.randrange(-(2**56), 2**56) >> draw.choice([0, 50])
    if draw.random() < 0.01:
        return math.nan
    return draw.uniform(-1, 1) * 10.0 ** draw.choice([0, 0, 0, -30, 100])


def random_script(draw, kinds, length):
    script = []
    names = draw.sample(sorted(kinds), draw.randint(0, len(kinds)))
    for _ in range(draw.randint(0, length)):
        [call] = draw.choices(["log", "commit", "flush", "end_epoch", "late"], [20, 8, 0.5, 1, 1])
        if call == "late":
            script.append((call, draw.choice([None, 0, draw.randrange(30)])))
        elif call != "log":
            script.append((call, draw.randrange(2**40) if draw.random() < 0.05 else None))
        elif names:
            name = draw.choice(names)
            has_ids = kinds[name] == "ids"
            samples = [
                Sample(
                    random_value(draw, kinds[name]),
                    draw.choice([1, 1, 3, 0.1, 0]),
                    draw.randrange(12) if has_ids else None,
                )
                for _ in range(draw.randint(1, 4) if has_ids else 1)
            ]
            script.append(("log", name, samples))
    return [*script, ("close", None)]


def perform(run, metrics, call, *arguments):
    if call == "log" and arguments[0] == "image":
        run.log_image("image", JPEG, str(arguments[1][0].value))
    elif call == "log" and arguments[0] in MEDIA:
        name, [(value, _, _)] = arguments
        getattr(run, f"log_{name}")(name, str(value) if name == "text" else [{value % 3: value}])
    elif call == "log":
        name, samples = arguments
        values, weights, ids = map(list, zip(*samples))
        if ids[0] is None and name == "f/1":  # Its weight leaves the first element out.
            run.log_vector("f", [math.nan, *values], weights=[0, *weights], **metrics[name])
        elif ids[0] is None and len(values) == 1:
            run.log(name, values[0], weight=weights[0], **metrics[name])
        else:
            ids = None if ids[0] is None else ids
            run.log_samples(name, values, weights=weights, ids=ids, **metrics[name])
    elif call == "late":
        run.commit(*arguments, advance=False)
    elif call in ("commit", "end_epoch"):
        getattr(run, call)(*arguments)
    else:
        getattr(run, call)()


def random_metrics(draw):
    kinds = {name: draw.choice(["int", "float", "mixed", "ids"]) for name in [*"abcde", "f/1"]}
    metrics = {name: random_options(draw) for name in kinds}
    for name, options in metrics.items():
        if "last" in options["reduce"] and kinds[name] == "ids":
            kinds[name] = "float"
    return metrics, kinds | MEDIA


def spelled(item):
    rows = [dict(zip(item["columns"], row)) for row in item.get("rows", ())]
    rows = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    return f"{item['rank']}: {item.get('text') or item.get('caption') or rows}"


def bits(value):
    if isinstance(value, str):
        return value
    return tuple(map(bits, value[:-1])) if isinstance(value, Histogram) else float(value).hex()


def points_in(folder):
    history, points = steptally.read(folder), defaultdict(list)
    for name in history.names:
        series = history[name]
        points[name] += zip(series.steps, series.epochs, map(bits, series.values))
    for name, each in history.histograms.items():
        histograms = (Histogram(*map(h.get, Histogram._fields)) for h in each)
        points[name] += [(h["step"], h["epoch"], bits(one)) for h, one in zip(each, histograms)]
    for name, each in history.media.items():
        points[name] += [(item["step"], item["epoch"], spelled(item)) for item in each]
    return dict(points)


def in_bits(series):
    return {
        name: [(step, epoch, bits(value)) for step, epoch, value in points]
        for name, points in series.items()
    }


def random_logs(draw, kinds):
    return [call for call in random_script(draw, kinds, 8) if call[0] == "log"]


def even_scripts(draw, kinds, world_size):
    """The ranks log different things between the same calls, the last of which is a flush."""
    calls = [*random_script(draw, {}, 40)[:-1], ("flush", None)]
    calls = [call for call in calls if call[0] != "log"]
    return [
        [entry for call in calls for entry in [*random_logs(draw, kinds), call]]
        for _ in range(world_size)
    ]
