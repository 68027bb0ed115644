"""Gradients that carry a loss scale when the engine measures them, or that DeepSpeed has."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import steptally
from steptally.lightning import Engine
from support.lightning import QUIET, batches, make_trainer, pl

pytestmark = pytest.mark.filterwarnings(QUIET)


class Linear(pl.LightningModule):
    """The gradient of `a` is 3, and that of `b` is 4."""

    def __init__(self, fused, groups=("ab",)):
        super().__init__()
        self.a, self.b = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))
        self.fused, self.groups = fused, groups

    def training_step(self, batch):
        return 3 * self.a + 4 * self.b

    def configure_optimizers(self):
        groups = ([getattr(self, name) for name in group] for group in self.groups)
        return [torch.optim.AdamW(group, fused=self.fused) for group in groups]


def fit(model, order=2.0, steps=3, enabled=True, **options):
    scaler = torch.amp.GradScaler("cpu", growth_interval=1, enabled=enabled)
    plugins = [pl.plugins.MixedPrecision("16-mixed", "cpu", scaler)]
    trainer = make_trainer(Engine(grad_norms=order), plugins=plugins, **options)
    trainer.fit(model, batches(*[1] * steps))
    names = {name: f"grad_{order}_norm{name}" for name in ("/a", "/b", "_total")}
    return [[value for _, value in trainer.logger.series(name)] for name in names.values()]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize(("order", "total"), [(2.0, 5), (1.0, 7), (3.0, 91 ** (1 / 3)), ("inf", 4)])
def test_norms_are_unscaled_while_the_scale_grows(fused, order, total):
    assert fit(Linear(fused), order) == [[3] * 3, [4] * 3, [pytest.approx(total)] * 3]


def test_accumulated_gradients_and_a_disabled_scaler():
    assert fit(Linear(True), steps=4, accumulate_grad_batches=2)[2] == [5, 5]
    assert fit(Linear(True), enabled=False)[2] == [5] * 3


def test_gradients_that_the_module_has_unscaled_are_not_divided_again():
    class Unscaling(Linear):
        def on_after_backward(self):
            self.trainer.precision_plugin.scaler.unscale_(self.trainer.optimizers[0])

    assert fit(Unscaling(True))[2] == [5] * 3


@pytest.mark.parametrize("fused", [False, True])
def test_a_parameter_of_no_optimizer_is_unscaled_too(fused):
    assert fit(Linear(fused, ["a"]), steps=1) == [[3], [4], [5]]


@pytest.mark.parametrize("fused", [False, True])
def test_each_of_several_optimizers_has_its_own_parameters_measured(fused):
    class Manual(Linear):
        def training_step(self, batch):
            for optimizer in self.optimizers():
                optimizer.zero_grad()
                self.manual_backward(super().training_step(batch))
                optimizer.step()

    model = Manual(fused, ["a", "b"])
    model.automatic_optimization = False
    assert fit(model)[:2] == [[3] * 3, [4] * 3]


def test_an_optimizer_may_have_a_loss_scale_of_its_own():
    class Scaled(Linear):
        def backward(self, loss):
            self.trainer.optimizers[0].loss_scale = 256.0
            (loss * 256).backward()

    assert fit(Scaled(False), enabled=False)[2] == [5] * 3


def test_the_scale_is_never_read_which_would_wait_for_a_device(monkeypatch):
    operations, measure = set(), Engine.on_before_optimizer_step

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    def watched(*arguments):
        with Watch():
            measure(*arguments)

    monkeypatch.setattr(Engine, "on_before_optimizer_step", watched)
    assert fit(Linear(True))[2] == [5] * 3
    assert "div" in operations
    assert "_local_scalar_dense" not in operations


@pytest.mark.parametrize("mark", ["_hp_mapping", "ds_id"])
def test_parameters_with_the_marks_of_deepspeeds_zero_give_one_warning_and_no_norm(mark):
    model = Linear(False)
    setattr(model.a, mark, None)
    with pytest.warns(steptally.Warning, match="ZeRO .* out of reach") as caught:
        assert fit(model) == [[], [], []]
    assert [each.category for each in caught].count(steptally.Warning) == 1
