"""A trace of one run, made by the concrete evaluator, so the model may be any Python at all."""
