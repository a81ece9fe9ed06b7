"""`inferbook catalogue`."""

from dataclasses import asdict

from inferbook.cli import options, text
from inferbook.cli.json_keys import with_new_names
from inferbook.sizing import cards, models


def catalogue(json: options.Json = False) -> None:
    """List the built-in GPUs and models. Other models work by their Hugging Face id or config.json."""
    known_gpus = cards.known().values()
    known_models = models.known().values()
    if json:
        entries = {"cards": [asdict(gpu) for gpu in known_gpus], "models": [asdict(model) for model in known_models]}
        for entry in entries["models"]:
            del entry["checkpoint"]
        options.print_json(with_new_names(entries))
        return

    gpu_lines = [("GPU", "MEMORY (GiB)", "BANDWIDTH (GB/s)", "POWER (W)")]
    for gpu in known_gpus:
        gpu_lines.append((gpu.id, f"{gpu.memory_gib:.1f}", f"{gpu.bandwidth_gb_s:,.0f}", f"{gpu.power_w:,.0f}"))
    text.table(gpu_lines)
    print()

    model_lines = [("MODEL", "MODEL TYPE", "NVFP4 SCHEME", "WEIGHTS BY QUANTIZATION (GiB)")]
    for model in known_models:
        sizes = ", ".join(f"{quantization} {gib:.1f}" for quantization, gib in model.weights_gib.items())
        model_lines.append((model.id, model.keys.model_type, model.quantized("nvfp4").scheme or "", sizes))
    text.table(model_lines)
    print()
    text.notes(
        [
            "These figures are published; --json gives each entry's source. Sizes that are not listed are predicted.",
            "W4A4 has 4-bit weights and activations. W4A16 has 4-bit weights and computes in 16 bits.",
        ]
    )
