"""`inferbook catalogue`."""

from dataclasses import asdict

from inferbook.cli import options, text
from inferbook.sizing import cards, models


def catalogue(json: options.Json = False) -> None:
    """List the cards and models that are known without a network."""
    known_cards, known_models = cards.known().values(), models.known().values()
    if json:
        options.print_json({"cards": list(map(asdict, known_cards)), "models": list(map(asdict, known_models))})
        return
    lines = [(c.id, f"{c.memory_gib:.1f}", f"{c.bandwidth_gb_s:,.0f}", f"{c.power_w:,.0f}") for c in known_cards]
    text.table([("CARD", "GIB", "GB/S", "W"), *lines])
    print()
    sizes = [", ".join(f"{format} {gib:.1f}" for format, gib in m.weights_gib.items()) for m in known_models]
    listed = [(m.id, m.keys.model_type, size) for m, size in zip(known_models, sizes, strict=True)]
    text.table([("MODEL", "TYPE", "PUBLISHED WEIGHTS (GIB)"), *listed])
    print("\nWith --json each entry also gives its source.")
