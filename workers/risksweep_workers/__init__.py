"""The torch core. A `batch.Batch` goes in, and columns of results come out.

Nothing here touches the disk, the network or any global state. This file imports nothing, so
that readers of stored results can use `columns` without loading torch.
"""
