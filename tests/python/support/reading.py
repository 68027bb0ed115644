"""Reading a run into plain values that compare exactly."""

import warnings

import steptally


def points(history):
    """Each series as (step, repr of value), so that NaN equals NaN and 1 is not 1.0."""
    return {name: spelled(zip(history[name].steps, history[name].values)) for name in history}


def series_in(folder):
    history = steptally.read(folder)
    return {name: list(zip(history[name].steps, history[name].values)) for name in history.names}


def spelled(pairs):
    return [(step, repr(value)) for step, value in pairs]


def read_with_warnings(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        history = steptally.read(path)
    assert all(warning.category is steptally.Warning for warning in caught)
    return history, [str(warning.message) for warning in caught]


def notes(history):
    return "\n".join(event["message"] for event in history.events)
