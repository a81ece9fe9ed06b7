"""An experiment's or a stored run's settings as input to the capacity and speed models."""

from collections.abc import Mapping
from dataclasses import replace

from inferbook.errors import InputError
from inferbook.sizing import answer, catalogue, extra_flags, models, pool
from inferbook.sizing.answer import Answer
from inferbook.sizing.cards import Card
from inferbook.sizing.models import Model
from inferbook.sizing.serving import DEFAULT, Serving, Version, parse_dtype
from inferbook.sizing.speed.case import Case, Load
from inferbook.spec.configuration import Configuration
from inferbook.spec.layout import Layout
from inferbook.store.records import Setup


def serving(setup: Setup, flags: Mapping[str, object], version: Version = DEFAULT) -> Serving:
    """Return one server's settings as the capacity model takes them. `flags` are those passed straight to vLLM."""
    if setup.draft_method not in (None, "mtp", "ngram"):
        raise InputError(f"The KV cache of a {setup.draft_method} draft model cannot be predicted.")
    try:
        kv_dtype = parse_dtype(setup.kv_dtype)
    except ValueError as problem:
        raise InputError(f"kv_dtype {problem}") from None
    layout = Layout.parse(setup.layout)
    plain = Serving(
        tp=layout.tp,
        pp=layout.pp,
        dp=layout.dp,
        ep=layout.ep,
        kv_dtype=kv_dtype,
        prefix_caching=setup.prefix_caching,
        mtp_tokens=0 if setup.draft_method == "ngram" else setup.draft_tokens,
        max_num_seqs=setup.max_num_seqs or None,
        gpu_memory_utilization=setup.gpu_memory_utilization,
        version=version,
    )
    return extra_flags.apply(plain, flags)


def model_of(configuration: Configuration) -> Model:
    """Return a configuration's model without using the network: a report must build from what is stored."""
    checkpoint = configuration.checkpoints["model"]
    if checkpoint.folder:
        return models.find(str(checkpoint.folder))
    known = catalogue.match(checkpoint.name, models.known())
    return models.find(checkpoint.name if known else configuration.settings.model)


def as_served(model: Model, settings: Serving) -> Serving:
    """Return the settings as vLLM acts on them: its data parallelism spreads experts whether or not it is asked to."""
    return replace(settings, ep=model.has_experts and (settings.ep or settings.dp > 1))


def weights_of(model: Model, configuration: Configuration) -> pool.Weights:
    """Return the size of a configuration's weights."""
    try:
        weights = pool.weights(model, pool.parse_format(configuration.settings.weights))
    except ValueError as problem:
        raise InputError(f"'{configuration.settings.weights}' {problem}") from None
    offloaded = str(configuration.settings.env.get(pool.OFFLOADS_TABLE)) == "1"
    return replace(weights, table_gib=0) if offloaded else weights


def capacity(configuration: Configuration, card: Card) -> Answer | None:
    """Return the predicted KV capacity of one server of a configuration, if its model and settings are known."""
    try:
        model = model_of(configuration)
        settings = as_served(model, serving(Setup.of(configuration), configuration.settings.flags))
        return answer.from_card(model, settings, configuration.settings.context, card, weights_of(model, configuration))
    except InputError:
        return None


def speed_case(configuration: Configuration, card: Card, load: Load) -> Case:
    """Return a configuration under a load, as the speed model takes it."""
    model = model_of(configuration)
    settings = as_served(model, serving(Setup.of(configuration), configuration.settings.flags))
    quantization = pool.parse_format(configuration.settings.weights)
    max_num_seqs, power_cap_w = configuration.settings.max_num_seqs, configuration.settings.power_cap_w
    return Case(model, card, quantization, settings, load, max_num_seqs, power_cap_w=power_cap_w)
