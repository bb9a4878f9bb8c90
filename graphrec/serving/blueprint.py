"""A model as JSON and tensors, and back, without running anything that the JSON names.

A blueprint is a class name and settings, which may hold further blueprints. Names are looked up
among the library's own models alone. A *custom* model, one of the caller's own class or with the
caller's own layers, has no settings on file: its vectors are stored beside its weights instead.
"""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from graphrec import losses, models
from graphrec.data.feedback import Query, Sizes
from graphrec.models import Model
from graphrec.models.composite import Composite
from graphrec.models.graph import dormant
from graphrec.models.vectors import VectorModel, is_stored
from graphrec.randomness import rewinding
from graphrec.serving import lists

Blueprint = dict[str, Any]

_WEIGHTS, _VECTORS = "model/", "vectors/"
_LOSSES = {name: getattr(losses, name) for name in ("BPR", "BCE", "Softmax", "CrossEntropy")}


class MismatchError(ValueError):
    """The folder is sound, but the caller's ``model=`` is missing or is not the one saved."""


class _CustomError(Exception):
    """A setting that JSON cannot hold."""


class KnownUsers(VectorModel):
    """The saved vectors of a caller's own sequence model, without the encoder that made them."""

    def user_vectors(self, query: Query) -> Tensor:
        if (query.users < 0).any():
            raise ValueError(
                "the saved model is a sequence model of the caller's own, and its vectors cannot "
                "read a new history in order: use load(path, model=...) with the model that was "
                "fitted"
            )
        return super().user_vectors(query)

    def enrol(self, query: Query) -> Self:
        """Rows of added items leave their users' vectors as they were saved."""
        return super().enrol(query) if self.undamped is None else self


def saved_class(name: str) -> type[Model] | None:
    """The class of this name, among the only ones that a folder can name."""
    own: dict[str, type[Model]] = {"KnownUsers": KnownUsers}
    return getattr(models, name) if name in models.__all__ else own.get(name)


def describe(model: Model, everyone: Query) -> tuple[Blueprint, dict[str, Tensor]]:
    """The blueprint and tensors of ``model``, whose users are ``everyone``."""
    paths = {id(module): path for path, module in model.named_modules()}
    blueprint = _encode(model, paths)
    tensors = {_WEIGHTS + name: tensor for name, tensor in model.state_dict().items()}
    for custom in customs(blueprint):
        part: Any = model.get_submodule(custom["path"])
        for name, tensor in _vectors(part, everyone).items():
            tensors[f"{_VECTORS}{custom['path']}/{name}"] = tensor
    return blueprint, tensors


def rebuild(
    blueprint: Blueprint, tensors: dict[str, Tensor], sizes: Sizes, given: Model | None
) -> Model:
    """The fitted model. Its custom parts come from ``given``, or else from their vectors."""
    if given is not None and type(given).__name__ != blueprint["class"]:
        raise MismatchError(
            f"the saved model is a {blueprint['class']}, and model= is a {type(given).__name__}: "
            "pass the model that was fitted, or leave model= out"
        )
    state = _under(_WEIGHTS, tensors)
    parts: dict[str, Model] = {}
    # Constructors draw first weights, which must not use up the caller's random numbers.
    with rewinding():
        for custom in customs(blueprint):
            path = custom["path"]
            if given is not None:
                parts[path] = _given_part(custom, given)
                continue
            parts[path] = KnownUsers() if custom["ordered"] else VectorModel()
            prefix = f"{path}." if path else ""
            state = {name: t for name, t in state.items() if not name.startswith(prefix)}
            state |= {prefix + name: t for name, t in _stand_in_state(custom, tensors).items()}
        with dormant.sleeping():
            model = _decode(blueprint, parts)
        model.build(sizes)
        model.eval()  # What restoring works out from the weights must be free of dropout.
        try:
            model.restore(state)
        except RuntimeError as error:
            if given is None or not parts:
                raise
            raise MismatchError(
                f"the saved weights do not fit model=: pass the model that was fitted. {error}"
            ) from error
    return model.eval()


def _encode(value: Any, paths: dict[int, str]) -> Any:
    if isinstance(value, Model):
        name = type(value).__name__
        try:
            if saved_class(name) is not type(value):
                raise _CustomError
            settings = {key: _encode(one, paths) for key, one in value.settings().items()}
        except _CustomError:
            return {"class": name, "path": paths[id(value)], "ordered": value.needs_time}
        own = value.arguments if isinstance(value, Composite) else []
        members = {"arguments": list(map(encode_arguments, own))} if any(own) else {}
        return {"class": name, "settings": settings} | members
    if isinstance(value, np.generic | np.ndarray | Tensor):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | nn.ModuleList):
        return [_encode(one, paths) for one in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), paths)}
    raise _CustomError


def _decode(value: Any, parts: dict[str, Model]) -> Any:
    if isinstance(value, list):
        return [_decode(one, parts) for one in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(_decode(value["tuple"], parts))
    if "path" in value:
        return parts[value["path"]]
    if (kind := saved_class(value["class"])) is None:
        raise ValueError(f"this version of graphrec has no model called {value['class']!r}")
    settings = {key: _decode(one, parts) for key, one in value["settings"].items()}
    if "arguments" in value:
        own = map(decode_arguments, value["arguments"])
        settings["members"] = zip(settings["members"], own, strict=True)
    return kind(**settings)


def encode_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments of ``fit`` as JSON holds them. A loss of the caller's own is left out."""
    plain: dict[str, Any] = {
        n: x for n, x in arguments.items() if isinstance(x, bool | int | float | str)
    }
    if type(loss := arguments.get("loss")) in _LOSSES.values():
        fields = {name: _encode(x, {}) for name, x in vars(loss).items()}
        plain["loss"] = {"class": type(loss).__name__, "settings": fields}
    return plain


def decode_arguments(plain: dict[str, Any]) -> dict[str, Any]:
    """The inverse of :func:`encode_arguments`."""
    if not isinstance(loss := plain.get("loss"), dict):
        return plain
    return plain | {"loss": _LOSSES[loss["class"]](**loss["settings"])}


def customs(value: Any) -> Iterator[Blueprint]:
    """The blueprints of the custom models in the blueprint ``value``."""
    if isinstance(value, dict) and {"class", "path"} <= value.keys():
        yield value
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from customs(one)


def _given_part(custom: Blueprint, given: Model) -> Model:
    part = dict(given.named_modules()).get(custom["path"])
    if not isinstance(part, Model) or type(part).__name__ != custom["class"]:
        raise MismatchError(
            f"the saved model has a {custom['class']} at {custom['path']}, and model= has none "
            "there: pass the model that was fitted"
        )
    return copy.deepcopy(part).cpu()


def _vectors(part: Model, everyone: Query) -> dict[str, Tensor]:
    """The state of a ``VectorModel`` that scores as ``part`` does; empty if there is none."""
    items = part.item_vectors()
    if items is None:
        return {}
    if is_stored(part):
        # It has that state already, along with the best way to fold in new users.
        return {name: getattr(part, name) for name in VectorModel.of(items[:1], items[:1])._buffers}
    return VectorModel.of(lists.user_vectors(part, everyone), items.detach().cpu()).state_dict()


def _stand_in_state(custom: Blueprint, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    state = _under(f"{_VECTORS}{custom['path']}/", tensors)
    if not state:
        raise MismatchError(
            f"the saved {custom['class']} is the caller's own and has no vectors to serve from: "
            "use load(path, model=...) with the model that was fitted"
        )
    return state


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
