"""A stand-in for an accelerator: CPU tensors that claim another device and count every wait."""

from collections import Counter

import torch

traffic = Counter()  # "reads" of single values, and "transfers" to the host.

_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__index__", "__int__"}


class DeviceTensor(torch.Tensor):
    device = torch.device("ipu", 0)
    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        assert len(types) == 1, f"{name} was given tensors of several devices"
        traffic["reads"] += name in _READS
        result = super().__torch_function__(function, types, args, kwargs)
        if name == "cpu" or (name == "to" and "cpu" in f"{args[1:]} {kwargs}"):
            traffic["transfers"] += 1
            return result.as_subclass(torch.Tensor).clone()
        return result


class SecondDeviceTensor(DeviceTensor):
    device = torch.device("ipu", 1)


def on_device(data, dtype=None, index=0):
    return torch.as_tensor(data, dtype=dtype).as_subclass((DeviceTensor, SecondDeviceTensor)[index])


def waits():
    return traffic["reads"] + traffic["transfers"]
