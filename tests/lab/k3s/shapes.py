"""Checks a YAML document against a shape."""


def faults(value, shape, path=""):
    """Yields (path, problem). No problem quotes a value, which may be a secret.

    A shape is a type or a tuple of types, a set of allowed values, a list of one shape, or a mapping of shapes, in
    which the key `str` stands for every key.
    """
    if isinstance(shape, dict):
        yield from _mapping_faults(value, shape, path)
    elif isinstance(shape, list):
        if type(value) is not list:
            yield path, "want a list"
        else:
            for number, item in enumerate(value):
                yield from faults(item, shape[0], f"{path}[{number}]")
    elif isinstance(shape, set):
        if value not in list(shape):
            yield path, f"want one of {sorted(shape)}"
    elif type(value) not in (types := shape if isinstance(shape, tuple) else (shape,)):
        yield path, f"got {type(value).__name__}, want {' or '.join(kind.__name__ for kind in types)}"


def _mapping_faults(value, shape, path):
    if not isinstance(value, dict):
        yield path, "want a mapping"
        return
    for key, item in value.items():
        place = f"{path}.{key}" if path else str(key)
        if key not in shape and str not in shape:
            yield place, "unknown key"
        elif item is not None:
            yield from faults(item, shape.get(key, shape.get(str)), place)
