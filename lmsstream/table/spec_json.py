"""The specification in a coreset's file. docs/file-format.md describes the keys."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lmsstream.errors import UsageError, require
from lmsstream.table.columns import texts
from lmsstream.table.date_text import CLOCK, ORDERS
from lmsstream.table.dates import CALENDARS
from lmsstream.table.expressions.formula import Formula
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.forgetting import SPANS
from lmsstream.table.spec import NAMED_LISTS, ROLES, Spec
from lmsstream.table.units import stored_units

# A reader of format 1 refuses a new key within "schema", but passes over one beside it.
_IN_SCHEMA = ("columns", "categorical", *ROLES, "na_values", "left_out", "units")
_BESIDE_SCHEMA = ("method", "degree", "missing", "folds", "fold_rule", "keep_values", "targets")


def spec_to_json(spec: Spec) -> dict[str, Any]:
    schema = {key: getattr(spec, key) for key in _IN_SCHEMA}
    stated = spec.expressions.to_json() | ({"formula": spec.model.to_json()} if spec.model else {})
    optional = (*NAMED_LISTS, "freq_weights", "absorb")
    stated |= {key: getattr(spec, key) for key in optional if getattr(spec, key)}
    if spec.forgetting:
        found: Any = {"time_is_number": spec.time_is_number, "calendar": spec.calendar}
        found["date_order"] = spec.expressions.date_orders.get(spec.time or "")
        stated["forgetting"] = {**spec.forgetting.stated(), **found}
    if spec.missing == "keep":  # which format 1 lacks. It is shown by what was kept
        stated["missing"] = "drop"
    return {key: getattr(spec, key) for key in _BESIDE_SCHEMA} | {"schema": schema} | stated


def spec_from_json(meta: Mapping[str, Any]) -> Spec:
    keys = (*_BESIDE_SCHEMA, "freq_weights", "absorb")
    stored = {key: meta[key] for key in keys if key in meta}
    stored |= {key: meta["schema"][key] for key in _IN_SCHEMA}
    for key, value in stored.items():
        if getattr(Spec(), key) == ():
            stored[key] = texts(value)
    stored["left_out"] = {name: str(why) for name, why in stored["left_out"].items()}
    stored["units"] = stored_units(stored["units"], meta["format_version"])
    for key in NAMED_LISTS:
        stored[key] = {name: texts(own) for name, own in meta.get(key, {}).items()}
        require(all(stored[key].values()), f"a list in {key} is empty")
    expressions = Expressions.from_json(meta)
    if "forgetting" in meta:
        own = meta["forgetting"]
        stored |= {key: own.get(key) for key in ("time", *SPANS)}
        stored |= {"time_is_number": bool(own["time_is_number"]), "calendar": own["calendar"]}
        require(own["calendar"] in CALENDARS, "its calendar is unknown")
        if order := own["date_order"]:
            require(order in (*ORDERS, CLOCK), "an order of dates is unknown")
            orders = {**expressions.date_orders, own["time"]: order}
            expressions = dataclasses.replace(expressions, date_orders=orders)
    model = Formula.from_json(meta["formula"]) if "formula" in meta else None
    spec = Spec(**stored, expressions=expressions, model=model)
    spec.require_computable()
    try:
        spec.check()
    except UsageError as error:
        raise ValueError(f"an option is unknown: {error}") from None
    return spec
