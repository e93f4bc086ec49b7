"""Small versions of programs that weren't written for opscope. Each is recorded as it is, with no hint of its steps."""

import lightning
import pytest
import torch
import transformers as hf
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import opscope

STEPS = 2
ROWS, WIDTH = 256, 256
# One Linear(WIDTH, WIDTH) on ROWS rows.
PRODUCT = 2 * ROWS * WIDTH * WIDTH


def trainer(folder):
    config = hf.DistilBertConfig(vocab_size=50, dim=WIDTH, n_layers=1, n_heads=2, hidden_dim=WIDTH, num_labels=2)
    samples = [{"input_ids": torch.arange(64) % 50, "labels": 1}] * 64
    arguments = hf.TrainingArguments(
        folder,
        per_device_train_batch_size=8,
        gradient_accumulation_steps=2,
        dataloader_num_workers=1,
        dataloader_pin_memory=False,
        max_steps=STEPS + 1,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    layers, attention = 6 * 2 * (8 * 64) * WIDTH**2, 4 * 8 * 64 * 64 * WIDTH
    head = 2 * 8 * WIDTH * (WIDTH + 2)
    program = hf.Trainer(hf.DistilBertForSequenceClassification(config), arguments, train_dataset=samples).train
    return program, "optimizer", 2 * 3 * (layers + attention + head)


def generating(model, prompt, products):
    def program():
        model.eval().generate(prompt, max_new_tokens=STEPS + 3, min_new_tokens=STEPS + 3, do_sample=False)

    # One token a step: each weight once, and the head over a vocabulary of WIDTH.
    return program, type(model).__name__, 2 * WIDTH**2 * (products + 1)


def gpt2(_):
    config = hf.GPT2Config(vocab_size=WIDTH, n_embd=WIDTH, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    return generating(hf.GPT2LMHeadModel(config), torch.ones(1, 4, dtype=torch.long), 3 + 1 + 4 + 4)


def t5(_):
    sizes = {"d_model": WIDTH, "d_ff": WIDTH, "d_kv": WIDTH // 2, "num_heads": 2, "num_layers": 1}
    model = hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=WIDTH, decoder_start_token_id=0, **sizes))
    return generating(model, torch.ones(1, 4, dtype=torch.long), 4 + 2 + 2)


def whisper(_):
    sizes = {f"{side}_{size}": value for side in ("encoder", "decoder") for size, value in WHISPER.items()}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = hf.WhisperConfig(vocab_size=WIDTH, d_model=WIDTH, max_source_positions=8, **sizes, **tokens)
    config.begin_suppress_tokens = None
    return generating(hf.WhisperForConditionalGeneration(config), torch.ones(1, 80, 16), 4 + 2 + 2)


WHISPER = {"layers": 1, "attention_heads": 2, "ffn_dim": WIDTH}


def resnet(_):
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], layer_type="basic", num_labels=10)
    model, images = hf.ResNetForImageClassification(config).eval(), torch.ones(2, 3, 64, 64)
    flops = 2 * 2 * (8 * 3 * 7 * 7 * 32 * 32 + 2 * 8 * 8 * 3 * 3 * 16 * 16 + 8 * 10)
    return lambda: [model(images) for _ in range(STEPS + 1)], "ResNetForImageClassification", flops


class Blocks(nn.Module):
    def __init__(self, recompute=False):
        super().__init__()
        self.first, self.recompute = nn.Linear(WIDTH, WIDTH), recompute
        self.second = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())

    def forward(self, x):
        x = self.first(x)
        return checkpoint(self.second, x, use_reentrant=False) if self.recompute else self.second(x)


def lightning_loop(folder):
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.blocks = Blocks()

        def training_step(self, batch):
            return nn.functional.mse_loss(self.blocks(batch[0]), batch[0])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    loader = DataLoader(TensorDataset(torch.ones(ROWS * (STEPS + 1), WIDTH)), ROWS)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    loop = lightning.Trainer(accelerator="cpu", max_epochs=1, default_root_dir=folder, **quiet)
    return lambda: loop.fit(Model(), loader), "optimizer", 5 * PRODUCT


def training(model, products, half=False):
    optimizer, x = torch.optim.SGD(model.parameters(), lr=0.1), torch.ones(ROWS, WIDTH)

    def program():
        for _ in range(STEPS + 1):
            with torch.autocast("cpu", torch.bfloat16, enabled=half):
                loss = nn.functional.mse_loss(model(x), x)
            loss.backward()
            optimizer.step()

    # The first layer's input needs no gradient, so a step is five products and not six.
    return program, "optimizer", products * PRODUCT


def autocast(_):
    return training(Blocks(), 5, half=True)


def checkpointing(_):
    return training(Blocks(recompute=True), 6)


def compiled(_):
    return training(torch.compile(Blocks(), backend="aot_eager"), 5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "build", [trainer, gpt2, t5, whisper, resnet, lightning_loop, autocast, checkpointing, compiled]
)
def test_steps_layers_costs_and_flops(build, tmp_path):
    program, rule, flops = build(tmp_path)
    with opscope.profile(warmup=1, steps=STEPS) as recording:
        program()
    report = recording.report("category")
    assert report.totals.steps == STEPS
    assert rule in report.steps.rule
    assert sum(row.flops for row in report.rows if row.name in ("matmul", "convolution")) == STEPS * flops
    # At this size time is mostly overhead and noise, so the share with a layer or a cost is taken by the work done.
    layers = recording.report("layer").rows
    unplaced_bytes = sum(row.bytes or 0 for row in layers if row.name == "(no layer)")
    assert unplaced_bytes <= 0.05 * sum(row.bytes or 0 for row in layers)
    if build is not compiled:
        rows = [row for row in recording.report().rows if not row.name.startswith("(")]
        assert sum(row.calls for row in rows if row.name in report.unknown_costs) <= 0.05 * sum(
            row.calls for row in rows
        )


def test_training_by_hand_gives_each_layer_its_whole_backward_pass():
    model, x = Blocks(), torch.ones(ROWS, WIDTH)
    with opscope.profile(warmup=1, steps=STEPS) as recording:
        for _ in range(STEPS + 2):
            model(x).sum().backward()
    layers = {row.name: row for row in recording.report("layer").rows}
    assert layers["second.0"].calls == STEPS
    assert layers["second.0"].flops == pytest.approx(STEPS * 3 * PRODUCT, rel=0.01)


@pytest.mark.filterwarnings("ignore")
def test_tracing_a_model_makes_no_steps():
    x = torch.ones(ROWS, WIDTH)
    with opscope.profile(warmup=1, steps=5) as recording:
        traced = torch.jit.trace(Blocks(), x)
        for _ in range(8):
            traced(x)
    assert recording.report().totals.steps == 5


def test_a_functional_loss_and_the_clipping_of_gradients_are_named():
    model, x = Blocks(), torch.ones(ROWS, WIDTH)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with opscope.profile(warmup=1, steps=STEPS) as recording:
        for _ in range(STEPS + 1):
            nn.functional.cross_entropy(model(x), torch.zeros(ROWS, dtype=torch.long)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    layers = {row.name: row for row in recording.report("layer").rows}
    # A softmax is 5 FLOPs an element and 4 backward. A parameter's part of the norm is 2, and scaling it 1.
    assert layers["(loss)"].flops == pytest.approx(STEPS * 9 * ROWS * WIDTH, rel=0.01)
    assert layers["(optimizer: clipping)"].flops == pytest.approx(STEPS * 3 * 2 * WIDTH * (WIDTH + 1), rel=0.01)
    assert not layers["(no layer)"].flops


@pytest.mark.filterwarnings("ignore")
def test_quantized_layers_that_take_one_input_have_each_its_own_cost():
    layers = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 48))
    model = torch.ao.quantization.quantize_dynamic(layers, {nn.Linear}, torch.qint8)
    with opscope.profile(warmup=1, steps=1) as recording:
        for _ in range(2):
            model(torch.ones(2, 5, 64))
    rows = {row.name: row for row in recording.report("layer").rows}
    assert (rows["0"].flops, rows["1"].flops) == (2 * 10 * 64 * 64, 2 * 10 * 64 * 48)
    assert rows["1"].bytes == 4 * 10 * 64 + 64 * 48 + 4 * 10 * 48
