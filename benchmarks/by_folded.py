"""This port as a contender, with model.py's own layers in place of the faster ones."""

from by_port import embed, steps
from proteinbert_pytorch.runtime.fast_cpu import swap
from serving import serve

if __name__ == "__main__":
    swap.applies_to = lambda model, precision: False
    serve(embed, steps)
