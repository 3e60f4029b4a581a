"""The traces that a command works on: read from files or a store, here or in other processes.

`reader` is the way in. It sends work to one of the `pools`: the `local_pool`, or a cluster.
`packing` pickles the user's checks for those workers.
"""
