"""The training loop, its optimiser and its patches, for pre-training and for fine-tuning."""
