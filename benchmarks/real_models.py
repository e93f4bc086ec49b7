"""opscope on the programs in benchmarks/programs, which know nothing of it. It downloads their models.

The first table says how much of each the profile explains, and checks its FLOPs. The second follows the top finding of
some, and proves the gain with `diff --run`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import opscope

PROGRAMS = Path(__file__).with_name("programs")

# The FLOPs of a step's matmuls and convolutions: 2 for each weight and token, and twice that again backward.
_BERT_TOKENS, _BERT_ATTENTION = 8 * 64, 6 * 4 * 8 * 64**2 * 768
_BLOCKS, _HEAD, _TOKENS = 2 * 12 * 256**2, 256 * 2000, 8 * 128
_LANGUAGE_MODEL = 6 * (_BLOCKS + _HEAD) * _TOKENS
KNOWN_FLOPS = {
    "distilbert_trainer.py": 3 * (2 * 6 * 12 * 768**2 * _BERT_TOKENS + _BERT_ATTENTION + 2 * 8 * 768 * 770),
    "generate.py distilgpt2": 2 * (6 * 12 * 768**2 + 50257 * 768),
    "generate.py t5-small": 2 * (6 * (6 * 512**2 + 2 * 512 * 2048) + 32128 * 512),
    "generate.py whisper-tiny": 2 * (4 * (6 * 384**2 + 2 * 384 * 1536) + 51865 * 384),
    "resnet50.py": 4 * 2 * 4.089e9,  # ResNet-50 v1.5 does 4.089 G multiply-adds an image
    "language_model.py --lightning": _LANGUAGE_MODEL,
    "language_model.py --compile": _LANGUAGE_MODEL,
    "language_model.py --bf16": _LANGUAGE_MODEL,
    "language_model.py --checkpoint": _LANGUAGE_MODEL + 2 * _BLOCKS * _TOKENS,
}
# Each program once the advice is followed.
FIXES = {
    "generate.py distilgpt2": "generate.py distilgpt2 --int8",
    "generate.py t5-small": "generate.py t5-small --int8",
    "generate.py whisper-tiny": "generate.py whisper-tiny --int8",
    "resnet50.py": "resnet50.py --channels-last",
    "distilbert_trainer.py": "distilbert_trainer.py --freeze-embedding",
    "language_model.py --bf16": "language_model.py",
}


def words_of(program):
    script, *arguments = program.split()
    return [str(PROGRAMS / script), *arguments]


def recorded(program, folder, steps):
    saved = Path(folder, "profile.opscope")
    run = [sys.executable, "-m", "opscope", "run", "--exit", "--force", "--steps", str(steps), "-o", str(saved)]
    subprocess.run([*run, *words_of(program)], check=True, capture_output=True)
    return opscope.load(saved)


def coverage_row(program, recording):
    layers = recording.report("layer")
    times_ms = {row.name: row.time_ms for row in layers.rows if row.name != "(outside operators)"}
    placed = 1 - times_ms.get("(no layer)", 0) / sum(times_ms.values())
    rows = recording.report("category").rows
    flops = sum(row.flops for row in rows if row.name in ("matmul", "convolution")) / layers.totals.steps
    return (
        f"| `{program}` | {layers.steps.rule} | {placed:.1%} | {layers.totals.cost_coverage:.1%} | "
        f"{flops / KNOWN_FLOPS[program]:.3f} |"
    )


def gain_row(program, recording, budget):
    finding = recording.report().findings[0]
    total = opscope.diff(words_of(program), words_of(FIXES[program]), run=True, budget=budget).total
    low, high = total.ratio_interval
    return (
        f"| `{program}` | {finding.message} | {finding.share:.0%} | `{FIXES[program]}` | "
        f"{total.verdict}, {total.ratio:.2f} ({low:.2f} to {high:.2f}) |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the programs that have one of these in their command")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--budget", type=float, default=300, help="seconds for each comparison; 0 makes none")
    options = parser.parse_args()
    print("| program | a step ends when | has a layer or a purpose | has a cost | FLOPs over the known figure |")
    print("| --- | --- | --: | --: | --: |")
    recordings = {}
    with tempfile.TemporaryDirectory() as folder:
        for program in KNOWN_FLOPS:
            if any(word in program for word in options.words or [""]):
                recordings[program] = recorded(program, folder, options.steps)
                print(coverage_row(program, recordings[program]), flush=True)
    print("\n| program | top finding | could save | changed | after over before |\n| --- | --- | --: | --- | --- |")
    for program in FIXES:
        if options.budget and program in recordings:
            print(gain_row(program, recordings[program], options.budget), flush=True)


if __name__ == "__main__":
    main()
