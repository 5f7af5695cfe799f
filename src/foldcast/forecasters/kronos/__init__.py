"""Kronos (Shi et al., arXiv:2508.02739): a tokenizer of bars and a causal transformer over its ids."""
