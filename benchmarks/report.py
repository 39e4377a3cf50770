"""Turns results into tables, a data file and a chart."""

import csv
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import PASSES, Result, Step, Timing

LARGE, SMALL = 100_000, 1000
TITLES = {"forward": "forward", "backward": "forward + backward", "penalty": "gradient penalty"}
HEADER = ["case", *TITLES.values(), "copy bandwidth used: ours / peer", "peak MB with backward"]


def line(result: Result, bandwidth: float) -> list[str]:
    cells = [result.case.name]
    for which in PASSES:
        t = result.timings.get(which)
        cells.append(f"{t.ours * 1e3:.3g} ms, {t.ratio:.2f}x {t.peer_name}" if t else "")
    forward = result.timings["forward"]
    shares = (result.traffic / t / bandwidth for t in (forward.ours, forward.peer))
    cells.append(" / ".join(f"{share:.0%}" for share in shares))
    return [*cells, " / ".join(f"{peak / 1e6:.3g}" for peak in result.memory or ())]


def table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(map(table_row, [header, ["---"] * len(header), *rows]))


def ratios(results: list[Result], which: str) -> list[float]:
    return [r.timings[which].ratio for r in results if which in r.timings]


def groups(results: list[Result]) -> dict[str, list[Result]]:
    """The large cases of each family, and the small ones of all."""
    grouped: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda r: r.case.elements <= SMALL):
        if result.case.elements >= LARGE:
            grouped.setdefault(result.case.family, []).append(result)
        elif result.case.elements <= SMALL:
            grouped.setdefault("small calls", []).append(result)
    return grouped


def by_interface(results: list[Result]) -> dict[str, list[Result]]:
    """The large cases of a sweep, by how they were called."""
    large = [r for r in results if r.case.elements >= LARGE]
    grouped = {
        name: [r for r in large if f", {name}" in r.case.name]
        for name in ("out=", "torch.ops", "vmap", "jvp", "compiled", "1 thread")
    }
    return {"in place": [r for r in large if r.case.in_place], **grouped}


def summary(grouped: dict[str, list[Result]], title: str = "family") -> str:
    rows = []
    for name, group in grouped.items():
        row = [name, str(len(group))]
        for found in (ratios(group, which) for which in PASSES):
            text = f"**{geometric_mean(found):.2f}** (least {min(found):.2f}" if found else ""
            losing = "" if name == "small calls" else f", {sum(r < 0.9 for r in found)} under 0.9"
            row.append(text and f"{text}{losing})")
        rows.append(row)
    return table([title, "cases", *TITLES.values()], rows)


def worst(results: list[Result], bandwidth: float, count: int = 10) -> str:
    """The large cases that are furthest behind their peers, and behind the copy bandwidth."""
    large = [r for r in results if r.case.elements >= LARGE]
    rankings = {
        "Lowest ratios": lambda r: min(t.ratio for t in r.timings.values()),
        "Furthest from the copy bandwidth": lambda r: r.traffic / r.timings["forward"].ours,
    }
    return "\n".join(
        f"{title}:\n\n{table(HEADER, [line(r, bandwidth) for r in sorted(large, key=key)[:count]])}"
        for title, key in rankings.items()
    )


STEP_HEADER = ["model", "data", "step", "ratio", "peak MB: ours / eager", "first call"]


def step_line(step: Step) -> list[str]:
    t, peaks = step.timing, " / ".join(f"{peak / 1e6:.4g}" for peak in step.memory)
    times = f"{t.ours * 1e3:.3g} ms", f"**{t.ratio:.2f}** {t.peer_name}"
    return [step.model, step.data, *times, peaks, f"{step.first_call:.1f} s"]


def write_rows(results: list[Result], steps: list[Step], bandwidth: float, path: Path) -> None:
    """A row for each pass of each case, and for each model."""

    def times(t: Timing) -> list[str]:
        return [f"{t.ours * 1e3:.4g}", f"{t.peer * 1e3:.4g}", t.peer_name, f"{t.ratio:.2f}"]

    header = "family case elements pass ours_ms peer_ms peer ratio share_of_copy_bandwidth"
    rows: list[list[object]] = [[*header.split(), "ours_peak_bytes", "peer_peak_bytes"]]
    for result in results:
        case = result.case
        for which, t in result.timings.items():
            share = f"{result.traffic / t.ours / bandwidth:.2f}" if which == "forward" else ""
            peaks = (which == "backward" and result.memory) or ("", "")
            rows.append([case.family, case.name, case.elements, which, *times(t), share, *peaks])
    rows += [
        ["models", f"{s.model} on {s.data}", "", "step", *times(s.timing), "", *s.memory]
        for s in steps
    ]
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def chart(steps: list[Step], path: Path) -> None:
    from matplotlib import pyplot as plt

    kinds = list(dict.fromkeys(step.data for step in steps))
    figure, axis = plt.subplots(figsize=(8, 3), layout="constrained")
    for k, data in enumerate(kinds):
        some = [step for step in steps if step.data == data]
        places = [m + 0.4 * k - 0.2 * (len(kinds) - 1) for m in range(len(some))]
        bars = axis.bar(places, [step.timing.ratio for step in some], 0.38, label=data)
        axis.bar_label(bars, fmt="{:.1f}x")
        if k == 0:
            axis.set_xticks(range(len(some)), [step.model for step in some])
    axis.axhline(1, color="grey", linewidth=0.8, zorder=0)
    axis.margins(y=0.25)
    axis.set_title("Training step: speed-up over the faster of eager mode and Inductor")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False, loc="upper left", ncols=2)
    figure.savefig(path, dpi=100)
