"""Says why a trial failed, from its events, its states, its discrepancies and its task's reference.

`calls/` finds the facts, and `language/` reads the conversation for how they came about. Nothing here reads
a file or a clock. No analysis may name a domain's tools, fields or phrases: each must work on any system.
"""
