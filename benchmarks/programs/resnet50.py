"""Classifies batches of images with microsoft/resnet-50."""

import argparse

import torch
from transformers import ResNetForImageClassification

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels-last", action="store_true")
    options = parser.parse_args()
    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    images = torch.rand(4, 3, 224, 224)
    if options.channels_last:
        model, images = model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
    with torch.inference_mode():
        for _ in range(30):
            model(images)
