"""The MM-Conv grounding benchmark: its references, model runs, scores and reports."""
