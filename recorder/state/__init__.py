"""Paths, snapshots, patches and diffs of JSON states. Pure: nothing here reads a file or a clock.

A snapshot is never changed once taken. Snapshots share their unchanged parts, so `a is b` settles most
comparisons and a step costs what it changed.
"""
