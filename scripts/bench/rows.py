"""The benchmarks' output: Markdown tables, a row at a time."""


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(cells: list[str]) -> None:
    print_row(cells)
    print_row(["---"] * len(cells))
