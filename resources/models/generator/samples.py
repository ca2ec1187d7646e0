"""Builds real models from random configs, to hold the formulas against."""

from __future__ import annotations

import copy
import functools
import inspect
import json
import random
import re
from dataclasses import dataclass
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion

from .families import load_family
from .time_limit import TooSlow, time_limit

Json = Any
Shapes = dict[str, list[int]]

SAMPLES_OF_FIRST_CLASS = 8  # The classes of a family share their body.
SAMPLES_OF_OTHER_CLASSES = 3
SECONDS_FOR_A_SAMPLE = 6
_COUNT = re.compile(r"(^|_)(layers?|depth|blocks)$")
_EXPERT_COUNT = re.compile(r"^(n|num|moe_num)_(local_|routed_)?experts$")
_SIZE = re.compile(r"size|dim|heads?$|rank|channels|embd|^d_|width|_layers?$|inner|experts|groups|labels")
_FIXED = re.compile(r"_token_|^(model_type|id2label|label2id|rope_parameters|use_timm_backbone|use_pretrained)")
_DERIVED = ("per_layer_config", "stage_names", "out_features", "out_indices", "_out_features", "_out_indices")

# What the defaults of some configs lack for a model to be built, or to be built quickly. Keys are dotted.
_REPAIRS: dict[str, Json] = {
    "aya_vision": {"vision_config.num_attention_heads": 16},
    "chameleon": {"vocabulary_map": {"<image>": 1}},
    "dbrx": {"attn_config.rope_theta": 1e4, "ffn_config.hidden_size": 2048},
    "emu3": {"vocabulary_map": {"<image>": 1}},
    "esm": {"vocab_size": 33, "pad_token_id": 1},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 16},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "videomae": {"image_size": 32},
}


@dataclass
class Sample:
    """What the library makes of one config."""

    cls: str
    config: Json
    parameters: Shapes
    stored: Shapes
    ties: dict[str, str]


def _shrunk(config: Json, chance: random.Random) -> Json:
    """With few layers and experts, so that it is quick to build."""
    layers = chance.randint(2, 5)
    counts = {value for name, value in config.items() if _COUNT.search(name) and type(value) is int and value > 5}
    small = {}
    for name, value in config.items():
        if name in _DERIVED and counts:
            continue
        if isinstance(value, dict) and not _FIXED.search(name):
            value = _shrunk(value, chance)
        elif isinstance(value, list) and len(value) in counts:
            value = [value[position] for position in sorted(chance.sample(range(len(value)), layers))]
        elif type(value) is int and _COUNT.search(name) and value in counts:
            value = layers
        elif type(value) is int and _EXPERT_COUNT.search(name):
            value = min(value, 16)
        elif isinstance(value, list) and name.endswith("depths"):
            value = [min(depth, chance.randint(1, 3)) if type(depth) is int else depth for depth in value]
        small[name] = value
    return small


def _varied_value(name: str, value: Json, chance: random.Random) -> Json:
    if isinstance(value, bool):
        return not value
    if value is None:
        return chance.choice([4, 8, 64]) if _SIZE.search(name) else None
    if isinstance(value, int) and value < 4:
        return value + 1
    if isinstance(value, int):
        return chance.choice([value * 2, value // 2, value * 3])
    if isinstance(value, float):
        return value / 2
    if isinstance(value, list) and all(type(item) is int for item in value):
        return [item * 2 for item in value]
    if isinstance(value, list):
        return chance.sample(value, len(value))
    return value


def _varied(config: Json, chance: random.Random, rate: float) -> Json:
    """Changes a share `rate` of the fields, and leaves out half as many."""
    varied = {}
    for name, value in config.items():
        if _FIXED.search(name):
            varied[name] = value
        elif isinstance(value, dict):
            varied[name] = _varied(value, chance, rate)
        elif chance.random() < rate:
            varied[name] = _varied_value(name, value, chance)
        elif chance.random() > rate / 2 or _COUNT.search(name) or _EXPERT_COUNT.search(name):
            varied[name] = value
    return varied


def _as_published(config: Json, cls: type) -> Json:
    """Many published configs are older: they use the aliases of fields, and have no rope_parameters."""
    aliases = getattr(getattr(cls, "config_class", None), "attribute_map", {})
    alias_of = {target: alias for alias, target in aliases.items() if alias not in config}
    return {alias_of.get(name, name): value for name, value in config.items() if name != "rope_parameters"}


def _flattened(config: Json) -> Json:
    """Before they had a text_config, some models kept those fields at the top."""
    inner = {name: value for name, value in config["text_config"].items() if name != "model_type"}
    return inner | {name: value for name, value in config.items() if name != "text_config"}


def _filled(config: Json) -> Json:
    """Some classes cannot be built from their own defaults, which leave sizes empty."""
    filled = {}
    for name, value in config.items():
        if isinstance(value, dict) and not _FIXED.search(name):
            value = _filled(value)
        elif value is None and _SIZE.search(name):
            value = 4 if re.search("heads|experts", name) else 64
        filled[name] = value
    return filled


def _default_config(cls: Any) -> Json:
    if issubclass(cls, PreTrainedModel):
        fields = cls.config_class().to_dict()
        for key, value in _REPAIRS.get(cls.config_class.model_type, {}).items():
            *scopes, name = key.split(".")
            functools.reduce(dict.__getitem__, scopes, fields)[name] = value
    else:
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        required = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        fields = dict.fromkeys(required) | defaults
    return json.loads(json.dumps(fields, default=str))


def _shapes(tensors: dict[str, torch.Tensor]) -> Shapes:
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


def _build(cls: Any, config: Json) -> Sample:
    with torch.device("meta"):
        if not issubclass(cls, PreTrainedModel):
            shapes = _shapes(cls(**copy.deepcopy(config)).state_dict())
            return Sample(cls.__name__, config, shapes, shapes, {})
        model = cls(cls.config_class.from_dict(copy.deepcopy(config)))
    state = model.state_dict()
    left_out = set(model.all_tied_weights_keys) | set(model._keys_to_ignore_on_save or ())
    saved = revert_weight_conversion(model, {name: tensor for name, tensor in state.items() if name not in left_out})
    return Sample(cls.__name__, config, _shapes(state), _shapes(saved), dict(model.all_tied_weights_keys))


def _try_build(cls: type, config: Json) -> Sample | None:
    try:
        with time_limit(SECONDS_FOR_A_SAMPLE):
            return _build(cls, config)
    except Exception:  # A random config may be wrong in any way.
        return None


def _samples_of(cls: type, count: int) -> list[Sample]:
    chance = random.Random(cls.__name__)
    try:
        default = _default_config(cls)
    except Exception:  # It has no defaults.
        return []
    samples: list[Sample] = []
    rate = 0.3
    for attempt in range(4 * count):
        if not samples:
            starts = [_shrunk(default, chance), _filled(_shrunk(default, chance)), default]
            try_all = (_try_build(cls, start) for start in starts)
            sample = next(filter(None, try_all), None)
            if sample is None:
                break
        else:
            # Some settings pick layers by their numbers, and so do not survive the shrinking.
            can_shrink = len(samples) > 1 or attempt < count
            start = _shrunk(samples[0].config, chance) if can_shrink else samples[0].config
            varied = _varied(start, chance, rate)
            sample = _try_build(cls, _as_published(varied, cls) if attempt % 2 else varied)
        if sample is None:
            rate *= 0.7
            continue
        samples.append(sample)
        if len(samples) == count:
            break
    if count == SAMPLES_OF_FIRST_CLASS and samples and isinstance(samples[0].config.get("text_config"), dict):
        if flat := _try_build(cls, _flattened(samples[0].config)):
            samples.append(flat)
    return samples


def sample_family(name: str) -> list[Sample]:
    # Giving values to weights that have none is most of the time that a build takes.
    setattr(PreTrainedModel, "initialize_weights", lambda model: None)
    samples: list[Sample] = []
    seen_configs = set()
    family = load_family(name)
    for cls in family.borrowed:
        for sample in _samples_of(cls, SAMPLES_OF_FIRST_CLASS):
            sample.config["model_type"] = cls.config_class.model_type
            samples.append(sample)
    for cls in family.models:
        config_class = getattr(cls, "config_class", cls)
        count = SAMPLES_OF_OTHER_CLASSES if config_class in seen_configs else SAMPLES_OF_FIRST_CLASS
        seen_configs.add(config_class)
        try:
            samples += _samples_of(cls, count)
        except TooSlow:
            continue
    return samples
