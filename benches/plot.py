"""Plots bandwidth against row width, from the table that `softmax.py` writes."""

import csv
import math
import sys

import matplotlib.pyplot as plt

NAMES = {
    "floor": "floor",
    "onstream": "onstream",
    "pytorch": "PyTorch",
    "compile": "torch.compile",
    "triton": "Triton",
    "cudnn": "cuDNN",
}


def main(table: str, image: str) -> None:
    with open(table, newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["family"] in ("warp", "odd", "long")]
    figure, axes = plt.subplots(2, 2, figsize=(11, 6.5), sharex=True, sharey=True)
    for line, (function, tensors) in zip(axes, [("forward", 2), ("backward", 3)], strict=True):
        for plot, (dtype, size) in zip(line, [("float32", 4), ("bfloat16", 2)], strict=True):
            for column, name in NAMES.items():
                points = []
                for row in rows:
                    if (row["function"], row["dtype"]) == (function, dtype) and row[column]:
                        shape = [int(side) for side in row["shape"].split("x")]
                        moved = tensors * size * math.prod(shape)
                        points.append((shape[1], moved / float(row[column]) / 1e6))
                style = {"floor": "k--", "onstream": "o-"}.get(column, ".-")
                width = 2.5 if column == "onstream" else 1
                plot.plot(*zip(*sorted(points), strict=True), style, label=name, linewidth=width)
            plot.set(title=f"{function}, {dtype}", xscale="log", ylim=(0, 3.3))
        line[0].set_ylabel("TB/s")
    for plot in axes[1]:
        plot.set_xlabel("row width")
    axes[0][0].legend(loc="lower left", ncols=2)
    figure.tight_layout()
    figure.savefig(image, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
