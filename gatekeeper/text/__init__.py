"""Model-free text analysis: tokens, search terms, sentences, entities and credential masking."""
