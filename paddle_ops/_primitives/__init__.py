"""The operators under torch.ops.paddle_ops: schemas, derivatives, fake kernels and vmap rules.

The derivative of each operator is written with the others, so every order exists.
"""
