"""Generates text with distilgpt2 or t5-small, or transcribes noise with whisper-tiny."""

import argparse

import torch
import transformers as hf

MODELS = {
    "distilgpt2": (hf.AutoModelForCausalLM, "distilbert/distilgpt2"),
    "t5-small": (hf.AutoModelForSeq2SeqLM, "google-t5/t5-small"),
    "whisper-tiny": (hf.AutoModelForSpeechSeq2Seq, "openai/whisper-tiny"),
}
PROMPT = "translate English to German: The house by the river is old, and its roof lets the rain in."

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--tokens", type=int, default=100)
    options = parser.parse_args()
    loader, name = MODELS[options.model]
    model = loader.from_pretrained(name, dtype=options.dtype)
    if options.model == "whisper-tiny":
        sound = torch.randn(16_000 * 5).numpy()
        inputs = hf.AutoFeatureExtractor.from_pretrained(name)(sound, sampling_rate=16_000, return_tensors="pt")
        inputs = {"input_features": inputs["input_features"].to(model.dtype), "language": "en"}
    else:
        inputs = hf.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    print(model.generate(**inputs, min_new_tokens=options.tokens, max_new_tokens=options.tokens).shape)
