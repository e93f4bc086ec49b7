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
    parser.add_argument("--int8", action="store_true", help="quantize the weights of the linear layers")
    parser.add_argument("--tokens", type=int, default=100)
    options = parser.parse_args()
    loader, name = MODELS[options.model]
    model = loader.from_pretrained(name)
    if options.int8:
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, torch.qint8)
    if options.model == "whisper-tiny":
        sound = torch.randn(16_000 * 5).numpy()
        inputs = hf.AutoFeatureExtractor.from_pretrained(name)(sound, sampling_rate=16_000, return_tensors="pt")
        inputs = {"input_features": inputs["input_features"], "language": "en"}
    else:
        inputs = hf.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    print(model.generate(**inputs, min_new_tokens=options.tokens, max_new_tokens=options.tokens).shape)
