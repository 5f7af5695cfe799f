"""Kronos: a bar tokenizer and a causal transformer over its tokens."""
