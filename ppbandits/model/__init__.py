"""The only code that touches PyTensor: it reads a model and compiles numeric functions."""
