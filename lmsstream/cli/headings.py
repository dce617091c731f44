"""The headings under which `--help` lists the flags, the common ones first."""

import click

_HEADINGS = {
    "Common": "out formula target features model columns exclude where by categorical interval keep"
    " plot append overwrite json help",
    "Errors and tests": "robust cluster-by cluster test data",
    "The model": "reference no-intercept pooled fixed-effects endog instruments poly"
    " complete-cases",
    "Penalties and components": "alpha l1-ratio standardize components",
    "What is kept": "derive weights freq-weights missing absorb folds fold-rule fold-by method"
    " degree",
    "Forgetting": "window step half-life time",
    "Reading": "na-values keep-values dataset delimiter decimal date-order encoding header names"
    " skip-rows max-rows allow-absent",
    "Running": "workers memory scheduler checkpoint-every allow-repeats",
}
_FEW = 8  # so many flags need no headings


def write_flags(command: click.Command, ctx: click.Context, formatter: click.HelpFormatter) -> None:
    """A flag that has no heading raises `KeyError`, so that none is left out of the help."""
    places = {
        f"--{name}": (number, place)
        for number, names in enumerate(_HEADINGS.values())
        for place, name in enumerate(names.split())
    }
    options = [own for own in command.get_params(ctx) if isinstance(own, click.Option)]
    placed = sorted((places[max(own.opts, key=len)], k) for k, own in enumerate(options))
    sections: dict[str, list[tuple[str, str]]] = {}
    for (number, _), k in placed:
        heading = list(_HEADINGS)[number] if len(options) > _FEW else "Options"
        sections.setdefault(heading, []).extend(filter(None, [options[k].get_help_record(ctx)]))
    for heading, records in sections.items():
        with formatter.section(heading):
            formatter.write_dl(records)
