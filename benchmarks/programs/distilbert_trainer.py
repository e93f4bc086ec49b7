"""Fine-tunes distilbert with Hugging Face's Trainer, with gradient accumulation and DataLoader workers."""

import argparse
import tempfile

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

MODEL = "distilbert/distilbert-base-uncased"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--freeze-embedding", action="store_true")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    texts = [f"Review {number}: " + "the plot drags, but the last act is a delight. " * 8 for number in range(512)]
    tokens = tokenizer(texts, truncation=True, max_length=64, return_tensors="pt")["input_ids"]
    samples = [{"input_ids": row, "labels": torch.tensor(number % 2)} for number, row in enumerate(tokens)]
    model = AutoModelForSequenceClassification.from_pretrained(MODEL)
    model.get_input_embeddings().requires_grad_(not options.freeze_embedding)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            dataloader_num_workers=2,
            dataloader_pin_memory=False,
            max_steps=14,
            save_strategy="no",
            use_cpu=True,
        )
        Trainer(model, arguments, train_dataset=samples).train()
