"""Turns results into tables, and into rows of a data file."""

import csv
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import PASSES, Result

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


def write_rows(results: list[Result], bandwidth: float, path: Path) -> None:
    """A row for each pass of each case."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        header = "family case elements pass ours_ms peer_ms peer ratio share_of_copy_bandwidth"
        writer.writerow([*header.split(), "ours_peak_bytes", "peer_peak_bytes"])
        for result in results:
            case = result.case
            for which, t in result.timings.items():
                share = f"{result.traffic / t.ours / bandwidth:.2f}" if which == "forward" else ""
                peaks = (which == "backward" and result.memory) or ("", "")
                times = f"{t.ours * 1e3:.4g}", f"{t.peer * 1e3:.4g}", t.peer_name, f"{t.ratio:.2f}"
                writer.writerow(
                    [case.family, case.name, case.elements, which, *times, share, *peaks]
                )
