"""A plain model of a job: lists of values, and fractions. It shares nothing with the library."""

import math
from collections import defaultdict, namedtuple
from fractions import Fraction

Sample = namedtuple("Sample", "value weight id")
Histogram = namedtuple("Histogram", "count nonfinite min max sum values")
MEDIA = {"text": "float", "image": "int", "table": "int"}  # With the kind of value in each.
CALLS = ["commit", "late", "flush", "end_epoch", "close"]


def in_8_bits(value):
    unit = Fraction(2) ** (math.frexp(value)[1] - 8)
    return type(value)(round(Fraction(value) / unit) * unit)


def reduced(reducer, samples):
    values = [sample.value for sample in samples]
    if reducer == "last":
        return values[-1]
    if reducer == "histogram":
        finite = [value for value in values if value == value]
        ends = min(finite, default=0), max(finite, default=0)
        total = sum(map(Fraction, finite))
        return Histogram(len(finite), len(values) - len(finite), *ends, total, finite)
    if any(value != value for value in values):
        return math.nan
    if reducer.startswith("p"):
        value = sorted(values)[max(math.ceil(Fraction(reducer[1:]) * len(values) / 100), 1) - 1]
        if len(values) > 4096:
            value = min(max(in_8_bits(value), min(values)), max(values))
        return value if all(isinstance(value, int) for value in values) else float(value)
    if reducer == "mean":
        weighted = sum(Fraction(sample.value) * Fraction(sample.weight) for sample in samples)
        return float(weighted / sum(Fraction(sample.weight) for sample in samples))
    exact = {"sum": sum, "min": min, "max": max}[reducer](map(Fraction, values))
    is_int = all(isinstance(value, int) for value in values) and -(2**63) <= exact < 2**63
    return int(exact) if is_int else float(exact)


def once_each(samples, seen):
    kept = []
    for sample in samples:
        if sample.id is None or sample.id not in seen:
            kept.append(sample)
            seen.add(sample.id)
    return kept


def result_of(reducer, across, windows):
    if across:
        results = [reduced(reducer, once_each(window, set())) for window in windows]
        return reduced(across, [Sample(result, 1, None) for result in results])
    if reducer == "last":
        windows = windows[:1]
    seen = set()
    return reduced(reducer, [sample for window in windows for sample in once_each(window, seen)])


def spread_of(results):
    """From each rank's result to the value for each ending of the name."""
    spoilt = [rank for rank, result in results.items() if result != result]
    samples = [Sample(result, 1, None) for result in results.values()]
    return {
        **{f"/{reducer}": reduced(reducer, samples) for reducer in ("min", "mean", "max")},
        "/min_rank": spoilt[0] if spoilt else min(results, key=results.get),
        "/max_rank": spoilt[0] if spoilt else max(results, key=results.get),
    }


def results_by_ending(reducer, across, windows, has_several_ranks):
    if across not in ("each", "spread", "mean_and_spread"):
        return {"": result_of(reducer, across, list(windows.values()))}
    results = {rank: result_of(reducer, None, [window]) for rank, window in windows.items()}
    if across == "each":
        return {f"/rank{rank}": result for rank, result in results.items()}
    spread = spread_of(results)
    if across == "spread":
        return spread
    return {"": spread["/mean"], **(spread if has_several_ranks else {})}


class Rank:
    def __init__(self, script):
        self.script = list(script)
        self.step_windows, self.epoch_windows = defaultdict(list), defaultdict(list)
        self.commits = []
        self.call = self.step = self.late_step = None
        self.views = []  # After each call but a log.
        self.recent = [{}]  # Those that there would be without a lag, since the ranks caught up.

    def look(self, call, latest, lag):
        self.recent = [*self.recent, latest][-1 - lag :] if call == "commit" else [latest]
        self.views.append(self.recent[0])

    def log(self, name, options, samples):
        for sample in samples:
            if sample.weight and (sample.value == sample.value or options["nonfinite"] == "keep"):
                if options["on_step"]:
                    self.step_windows[name].append(sample)
                if options["on_epoch"]:
                    self.epoch_windows[name].append(sample)

    def go_to_next_exchange(self, metrics, sync_every, latest, lag):
        while self.call is None:
            call, *arguments = self.script.pop(0)
            if call == "log" and arguments[0] in MEDIA:
                self.step_windows[arguments[0]].append(arguments[1][0].value)
                continue
            if call == "log":
                self.log(arguments[0], metrics[arguments[0]], arguments[1])
                continue
            if call == "commit":
                self.commits.append((arguments[0], self.step_windows))
                self.step_windows = defaultdict(list)
            if call != "commit" or len(self.commits) == sync_every:
                self.call, self.step = call, None if call != "end_epoch" else arguments[0]
                self.late_step = arguments[0] if call == "late" else None
            else:
                self.look(call, latest, lag)


class Job:
    """Plays each rank's calls. `series` is then what the writer's run log must hold."""

    def __init__(self, metrics, scripts, sync_every, writer_rank, lag=0):
        self.metrics, self.writer_rank = metrics, writer_rank
        self.series = defaultdict(list)
        self.before_close = {}  # The series without the windows that closing ends.
        self.totals = defaultdict(list)
        self.step = self.epoch = self.last_step = 0
        ranks = [Rank(script) for script in scripts]
        self.views = [rank.views for rank in ranks]
        lowest, latest = None, {}
        while lowest != "close":
            for rank in ranks:
                rank.go_to_next_exchange(metrics, sync_every, latest, lag)
            lowest = min((rank.call for rank in ranks), key=CALLS.index)
            while any(rank.commits for rank in ranks):
                self.commit([rank.commits.pop(0) if rank.commits else (None, {}) for rank in ranks])
            if lowest == "late":
                self.commit_late(ranks)
            if lowest == "close":
                self.before_close = {name: list(points) for name, points in self.series.items()}
            if lowest in ("end_epoch", "close"):
                self.end_epoch(ranks, lowest)
                self.epoch += lowest == "end_epoch"
            latest = {name: points[-1][2] for name, points in self.series.items()}
            latest = {name: one for name, one in latest.items() if not isinstance(one, Histogram)}
            for rank in ranks:
                if rank.call == lowest:
                    rank.look(lowest, latest, lag)
                    rank.call = None

    def commit(self, commits):
        self.last_step = next((step for step, _ in commits if step is not None), self.step)
        self.step = self.last_step + 1
        self.write("step", self.last_step, [windows for _, windows in commits])

    def commit_late(self, ranks):
        steps = (rank.late_step for rank in ranks if rank.late_step is not None)
        windows = [rank.step_windows if rank.call == "late" else {} for rank in ranks]
        self.write("step", next(steps, self.last_step), windows)
        for rank in ranks:
            if rank.call == "late":
                rank.step_windows = defaultdict(list)

    def end_epoch(self, ranks, call):
        names = {name for rank in ranks for name in rank.step_windows}
        if call == "end_epoch" and names <= MEDIA.keys():
            for rank in ranks:
                rank.epoch_windows.update(rank.step_windows)
        elif names:
            self.commit([(rank.step, rank.step_windows) for rank in ranks])
        step = next((rank.step for rank in ranks if rank.step is not None), self.last_step)
        self.write("epoch", step, [rank.epoch_windows for rank in ranks])
        for rank in ranks:
            rank.step_windows, rank.epoch_windows = defaultdict(list), defaultdict(list)

    def write(self, scope, step, windows_by_rank):
        texts, captions, cells = (
            [(rank, one) for rank, own in enumerate(windows_by_rank) for one in own.get(name, ())]
            for name in MEDIA
        )
        for name, items in ("text", texts), ("image", captions):
            for rank, value in items:
                self.series[name].append((step, self.epoch, f"{rank}: {value}"))
        if cells:
            rows = [{str(value % 3): value} for _, value in cells]
            self.series["table"].append((step, self.epoch, f"{cells[0][0]}: {rows}"))
        for name, options in self.metrics.items():
            counted = range(len(windows_by_rank)) if options["sync_dist"] else [self.writer_rank]
            by_rank = {r: windows_by_rank[r][name] for r in counted if name in windows_by_rank[r]}
            windows = list(by_rank.values())
            is_pair = options["on_step"] and options["on_epoch"]
            is_tuple = isinstance(options["reduce"], tuple)
            for reducer in (options["reduce"] if is_tuple else [options["reduce"]]) * bool(windows):
                if reducer != "total":
                    results = results_by_ending(
                        reducer, options["across"], by_rank, len(counted) > 1
                    )
                else:
                    if scope == "step" or not is_pair:
                        seen = set()
                        self.totals[name] += [s for w in windows for s in once_each(w, seen)]
                    results = {"": reduced("sum", self.totals[name])}
                for ending, value in results.items():
                    series = name + f"/{reducer}" * is_tuple + ending + f"_{scope}" * is_pair
                    self.series[series].append((step, self.epoch, value))
