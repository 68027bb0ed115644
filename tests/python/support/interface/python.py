"""The Python interface, as the imported modules have it."""

import importlib
import inspect
import pkgutil
import re
import types

import steptally

# Users get these from calls, and never import them.
UNNAMED_TYPES = [steptally._core.Column]
SPECIAL_METHODS = {
    f"__{name}__"
    for name in ("call", "enter", "exit", "getitem", "iter", "len", "contains", "arrow_c_stream")
}


def public_modules():
    found = pkgutil.iter_modules(steptally.__path__)
    names = sorted(module.name for module in found if not module.name.startswith("_"))
    return [steptally, *(importlib.import_module(f"steptally.{name}") for name in names)]


def is_ours(kind):
    return kind.__module__.partition(".")[0] == "steptally"


def parameters(function):
    """Names, kinds and defaults. Annotations are left to the type checker's tests."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A type that only steptally makes, or an exception.
        return ""
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def describe_class(name, kind):
    yield f"class {name}{parameters(kind)}"
    ours = [base for base in kind.__mro__ if is_ours(base)]
    for base in (base for owner in ours for base in owner.__bases__):
        is_public = not is_ours(base) or base.__name__ in steptally.__all__
        if is_public and base is not object:
            yield f"{name} is a {base.__module__.partition('.')[0]} {base.__name__}"
    for member in sorted({member for owner in ours for member in vars(owner)}):
        if member.startswith("_") and member not in SPECIAL_METHODS:
            continue
        value = getattr(kind, member)
        is_method = callable(value) and not isinstance(value, types.WrapperDescriptorType)
        yield f"{name}.{member}{parameters(value) if is_method else ''}"


def describe_module(module):
    for name in sorted(module.__all__):
        value = getattr(module, name)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield name + (parameters(value) if callable(value) else "")


def describe():
    sections = {
        f"Python: {module.__name__}": list(describe_module(module)) for module in public_modules()
    }
    for kind in UNNAMED_TYPES:
        sections["Python: steptally"] += describe_class(kind.__name__, kind)
    return sections
