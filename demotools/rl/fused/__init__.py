"""Updates of the common dense networks on the CPU, with gradients worked out by hand.

At these sizes autograd spends most of its time in dispatch. Its losses on the plain modules remain
the reference, and serve every other network. Layers run in torch, and the few outputs in NumPy.
Both have a column per step, which makes narrow products and sums over a short axis cheap.
"""
