"""The MM-Conv benchmark on a folder: scores, model runs, the click study and reports."""
