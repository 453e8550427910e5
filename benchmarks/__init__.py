"""Times `senders` and other libraries (its peers) on the same data, and checks the results.

All of them run in one process.
"""
